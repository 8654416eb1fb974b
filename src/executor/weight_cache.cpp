#include "executor/weight_cache.h"

#include <ggml-backend.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <optional>

#include "base/os/machine.h"
#include "base/os/mapping_guard.h"
#include "executor/tensor.h"
#include "executor/weight_type.h"

namespace reprise::executor {
namespace {

using kernels::kPanelRows;
using kernels::WeightType;

constexpr size_t kRegionBytes = 4096 * kMiB;

/// Weights are packed this many bytes at a time, which bounds what is in memory twice.
constexpr size_t kStrideBytes = 16 * kMiB;

// Only weights outlive a graph and never change.
bool is_weight(const Tensor& tensor) {
    return tensor.view_src == nullptr && tensor.buffer != nullptr &&
           ggml_backend_buffer_get_usage(tensor.buffer) == GGML_BACKEND_BUFFER_USAGE_WEIGHTS;
}

size_t panel_count(const Tensor& tensor, const PackedWeights& packed) {
    return packed.panels * extent(tensor, 2) * extent(tensor, 3);
}

/// Pages must be unlocked before they can be released.
void unlock_and_release(std::span<const std::byte> bytes) {
    munlock(bytes.data(), bytes.size());
    release_memory(bytes);
}

}  // namespace

const PackedWeights* WeightCache::pack(const Tensor& tensor, ThreadPool& threads) {
    const std::scoped_lock lock(mutex_);
    if (const auto known = packed_.find(&tensor); known != packed_.end()) return &known->second;
    const std::optional<WeightType> type = tuned_weight_type(tensor.type);
    if (!type || !is_weight(tensor)) return nullptr;

    PackedWeights packed{.type = *type,
                         .panels = divide_up(extent(tensor, 1), kPanelRows),
                         .panel_bytes = kernels::panel_bytes(*type, extent(tensor, 0))};
    packed.data = allocate(panel_count(tensor, packed) * packed.panel_bytes);
    fill(tensor, packed, threads);
    return &packed_.emplace(&tensor, packed).first->second;
}

void WeightCache::fill(const Tensor& tensor, const PackedWeights& packed, ThreadPool& threads) const {
    const size_t columns = extent(tensor, 0);
    const size_t rows = extent(tensor, 1);
    const size_t total = panel_count(tensor, packed);
    const auto source = [&](size_t panel) {
        const size_t first_row = panel / packed.panels * rows + panel % packed.panels * kPanelRows;
        return static_cast<const std::byte*>(tensor.data) + first_row * tensor.nb[1];
    };
    const size_t stride = divide_up(kStrideBytes, packed.panel_bytes);
    for (size_t first = 0; first < total; first += stride) {
        const size_t count = std::min(stride, total - first);
        const auto pack_stride = [&] {
            threads.run(count, [&](size_t task, size_t /*thread*/) {
                const size_t panel = first + task;
                kernels::pack_panel(packed.type, columns, {source(panel), source(panel + 1)},
                                    {packed.panel(0, panel), packed.panel_bytes});
            });
        };
        if (is_in_file(tensor)) {
            mapping_->read(pack_stride);
            unlock_and_release({source(first), source(first + count)});
        } else {
            // Not released: that would zero it, and something may still read the tensor.
            pack_stride();
        }
        // A failure is ignored: loading the model has already warned if RLIMIT_MEMLOCK is too low.
        if (locks_) mlock(packed.panel(0, first), count * packed.panel_bytes);
    }
}

void WeightCache::detach(const Tensor& tensor) {
    const Tensor& whole = tensor.view_src != nullptr ? *tensor.view_src : tensor;
    const std::scoped_lock lock(mutex_);
    if (!is_in_file(whole)) return;
    const std::span bytes(static_cast<const std::byte*>(whole.data), ggml_nbytes(&whole));
    mapping_->detach(bytes);
    if (locks_) mlock(bytes.data(), bytes.size());
    detached_.insert(&whole);
}

bool WeightCache::is_in_file(const Tensor& tensor) const {
    return mapping_ != nullptr && is_weight(tensor) && !detached_.contains(&tensor) &&
           ggml_backend_buffer_name(tensor.buffer) == mapped_buffer_;
}

void WeightCache::release() {
    const std::scoped_lock lock(mutex_);
    for (const MappedMemory& region : regions_) unlock_and_release(region.bytes());
}

void WeightCache::restore(ThreadPool& threads) {
    const std::scoped_lock lock(mutex_);
    for (const auto& [tensor, packed] : packed_) fill(*tensor, packed, threads);
}

const PackedWeights* WeightCache::find(const Tensor& tensor) const {
    const std::scoped_lock lock(mutex_);
    const auto found = packed_.find(&tensor);
    return found == packed_.end() ? nullptr : &found->second;
}

std::byte* WeightCache::allocate(size_t bytes) {
    bytes = round_up(bytes, 64);
    if (unused_.size() < bytes) unused_ = regions_.emplace_back(std::max(bytes, kRegionBytes)).bytes();
    return std::exchange(unused_, unused_.subspan(bytes)).data();
}

void decode_row(const Tensor& tensor, const std::byte* row, std::span<float> out) {
    if (tensor.type == GGML_TYPE_F32) {
        std::memcpy(out.data(), row, out.size_bytes());
    } else {
        ggml_get_type_traits(tensor.type)->to_float(row, out.data(), static_cast<int64_t>(out.size()));
    }
}

bool can_decode_rows(const Tensor& tensor) {
    return has_dense_rows(tensor) &&
           (tensor.type == GGML_TYPE_F32 || ggml_get_type_traits(tensor.type)->to_float != nullptr);
}

}  // namespace reprise::executor
