#pragma once

#include <cstddef>
#include <mutex>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "base/os/mapped_memory.h"
#include "base/thread_pool.h"
#include "kernels/panel.h"

struct ggml_tensor;  // NOLINT(readability-identifier-naming)

namespace reprise {
class MappingGuard;
}

namespace reprise::executor {

/// A weight tensor packed into panels: one matrix, or a stack of expert matrices.
struct PackedWeights {
    kernels::WeightType type;
    size_t panels;  ///< Of one matrix.
    size_t panel_bytes;
    std::byte* data;

    [[nodiscard]] std::byte* panel(size_t matrix, size_t index) const {
        return data + (matrix * panels + index) * panel_bytes;
    }
};

/// The model's matrices, repacked for our kernels. The file's pages are released as each is packed, so the
/// weights are in memory only once. Thread-safe, and shared by all executors of one model.
///
/// Graphs never read the model's file, which may change on disk: each weight is first packed or detached.
/// pack(), detach() and restore() throw FileChanged if the file has changed.
class WeightCache {
public:
    /// For weights that are not mapped from a file.
    WeightCache() = default;

    /// `mapping` must outlive this. `mapped_buffer` is the name of the ggml buffer that holds mapped weights.
    /// With `locks` (--mlock), the packed weights are locked in RAM in place of the file's pages.
    WeightCache(MappingGuard& mapping, std::string mapped_buffer, bool locks)
        : mapping_(&mapping), mapped_buffer_(std::move(mapped_buffer)), locks_(locks) {}

    /// Packs `tensor` on first use. Returns null for a view, a tensor that is not a weight, or a type without
    /// a tuned kernel.
    const PackedWeights* pack(const ggml_tensor& tensor, ThreadPool& threads);

    /// Prepares a tensor that is read in place. If it is a mapped weight, or a view of one, its pages are
    /// replaced with a private copy.
    void detach(const ggml_tensor& tensor);

    /// Null unless `tensor` was packed.
    [[nodiscard]] const PackedWeights* find(const ggml_tensor& tensor) const;

    /// Returns the packed weights' memory to the system. No graph may run until restore() has repacked them,
    /// at the same addresses.
    void release();
    void restore(ThreadPool& threads);

private:
    std::byte* allocate(size_t bytes);
    void fill(const ggml_tensor& tensor, const PackedWeights& packed, ThreadPool& threads) const;
    [[nodiscard]] bool is_in_file(const ggml_tensor& tensor) const;

    MappingGuard* mapping_ = nullptr;
    std::string mapped_buffer_;
    bool locks_ = false;
    mutable std::mutex mutex_;
    std::unordered_map<const ggml_tensor*, PackedWeights> packed_;
    std::unordered_set<const ggml_tensor*> detached_;
    std::vector<MappedMemory> regions_;
    std::span<std::byte> unused_;
};

/// Dequantises one row to floats, with ggml's reference code.
void decode_row(const ggml_tensor& tensor, const std::byte* row, std::span<float> out);

[[nodiscard]] bool can_decode_rows(const ggml_tensor& tensor);

}  // namespace reprise::executor
