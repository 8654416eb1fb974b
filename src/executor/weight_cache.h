#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "base/os/mapped_memory.h"
#include "base/thread_pool.h"
#include "kernels/panel.h"

struct ggml_tensor;  // NOLINT(readability-identifier-naming)

namespace reprise {
class MappingGuard;
}

namespace reprise::executor {

class PackedFile;

/// A weight tensor packed into panels: one matrix, or a stack of expert matrices.
struct PackedWeights {
    kernels::WeightType type;
    size_t panels;  ///< Of one matrix.
    size_t panel_bytes;
    std::byte* data;
    bool is_paged = false;  ///< Whether it is in a file that is too large to stay in memory.

    [[nodiscard]] std::byte* panel(size_t matrix, size_t index) const {
        return data + (matrix * panels + index) * panel_bytes;
    }
};

/// The model's matrices, repacked for our kernels: mapped from a PackedFile, or else packed in memory. The
/// pages of the model's file are released, so the weights are in memory only once. Thread-safe, and shared by
/// all executors of one model.
///
/// Graphs need never read the model's file, which may change on disk, if each weight is packed or detached
/// first. pack(), detach() and verify() throw FileChanged if they need the file and it has changed.
class WeightCache {
public:
    /// For weights that are not mapped from a file.
    WeightCache();

    /// `mapping` must outlive this. `mapped_buffer` is the name of the ggml buffer that holds mapped weights.
    /// With `locks` (--mlock), the packed weights are locked in RAM in place of the file's pages.
    WeightCache(MappingGuard& mapping, std::string mapped_buffer, bool locks);

    WeightCache(const WeightCache&) = delete;
    WeightCache& operator=(const WeightCache&) = delete;
    ~WeightCache();

    /// Takes the weights that `file` has from there. Call it at most once, and before any graph runs. The
    /// file is opened only when one does.
    void use_file(std::unique_ptr<PackedFile> file);

    /// Call it before and after a graph runs. It loads the weights again if they were released or their file
    /// was damaged. Unless both calls return the same number, the graph's results must be discarded.
    uint64_t verify(ThreadPool& threads);

    /// Packs `tensor` on first use. Returns null for a view, a tensor that is not a weight, or a type without
    /// a tuned kernel.
    const PackedWeights* pack(const ggml_tensor& tensor, ThreadPool& threads);

    /// Prepares a tensor that is read in place. If it is a mapped weight, or a view of one, its pages are
    /// replaced with a private copy.
    void detach(const ggml_tensor& tensor);

    /// Returns the packed weights' memory to the system, until verify() loads them again at the same
    /// addresses. No graph may be running.
    void release();

private:
    std::byte* allocate(size_t bytes);
    void load(const ggml_tensor& tensor, const PackedWeights& packed, ThreadPool& threads) const;
    void fill(const ggml_tensor& tensor, const PackedWeights& packed, ThreadPool& threads) const;
    [[nodiscard]] bool is_mapped(const ggml_tensor& tensor) const;
    [[nodiscard]] bool is_in_model_file(const ggml_tensor& tensor) const;

    MappingGuard* mapping_ = nullptr;
    std::string mapped_buffer_;
    bool locks_ = false;
    std::mutex mutex_;
    std::unique_ptr<PackedFile> file_;
    bool is_loaded_ = true;
    uint64_t load_count_ = 0;
    std::unordered_map<const ggml_tensor*, PackedWeights> packed_;
    std::unordered_set<const ggml_tensor*> detached_;
    std::vector<MappedMemory> regions_;
    std::span<std::byte> unused_;
};

/// Dequantises one row to floats, as ggml's reference code does.
void decode_row(const ggml_tensor& tensor, const std::byte* row, std::span<float> out);

[[nodiscard]] bool can_decode_rows(const ggml_tensor& tensor);

}  // namespace reprise::executor
