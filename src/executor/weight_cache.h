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

/// A weight tensor in panels: one matrix, or a stack of them (experts).
struct PackedWeights {
    kernels::WeightType type;
    size_t panels;  ///< Of one matrix.
    size_t panel_bytes;
    std::byte* data;

    [[nodiscard]] std::byte* panel(size_t matrix, size_t index) const {
        return data + (matrix * panels + index) * panel_bytes;
    }
};

/// The model's matrices, packed for the kernels. The file's pages are given back as each is packed, so
/// that weights are held once. The executors of one model may share it, from any threads.
///
/// Graphs never read the model's file, which may change: each weight is first packed or detached. The calls
/// that do so throw FileChanged if it has.
class WeightCache {
public:
    /// For weights that are not mapped from a file.
    WeightCache() = default;

    /// `mapping` must outlive this. If it `locks`, the file's pages are locked in RAM, and the packed weights
    /// take their place there.
    WeightCache(MappingGuard& mapping, std::string mapped_buffer, bool locks)
        : mapping_(&mapping), mapped_buffer_(std::move(mapped_buffer)), locks_(locks) {}

    /// Packs `tensor` on first use. Null if it is not a whole weight tensor of a tuned type.
    const PackedWeights* pack(const ggml_tensor& tensor, ThreadPool& threads);

    /// For a tensor that is to be read where it lies. If it is a mapped weight, or a view of one, private
    /// memory takes the place of the file's pages.
    void detach(const ggml_tensor& tensor);

    /// Null unless `tensor` was packed.
    [[nodiscard]] const PackedWeights* find(const ggml_tensor& tensor) const;

    /// Gives the memory back to the system. No graph may run until restore() has packed all again, at the
    /// same addresses.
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

/// One row of any type as floats, by llama.cpp's own reference code.
void decode_row(const ggml_tensor& tensor, const std::byte* row, std::span<float> out);

[[nodiscard]] bool can_decode_rows(const ggml_tensor& tensor);

}  // namespace reprise::executor
