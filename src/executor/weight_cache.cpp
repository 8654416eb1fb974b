#include "executor/weight_cache.h"

#include <ggml-backend.h>
#include <sys/mman.h>

#include <algorithm>
#include <cassert>
#include <cstring>
#include <optional>
#include <utility>

#include "base/os/machine.h"
#include "base/os/mapping_guard.h"
#include "base/os/paging.h"
#include "executor/matrix_stack.h"
#include "executor/packed_file.h"
#include "executor/tensor.h"
#include "kernels/rows.h"

namespace reprise::executor {
namespace {

/// A resource limit counts a whole region, touched or not.
constexpr size_t kRegionBytes = 128 * kMiB;

/// Weights are packed this many bytes at a time, which bounds what is in memory twice.
constexpr size_t kStrideBytes = 16 * kMiB;

// Only weights outlive a graph and never change.
bool is_weight(const Tensor& tensor) {
    return tensor.view_src == nullptr && tensor.buffer != nullptr &&
           ggml_backend_buffer_get_usage(tensor.buffer) == GGML_BACKEND_BUFFER_USAGE_WEIGHTS;
}

std::span<const std::byte> source_bytes(const Tensor& tensor) {
    return {static_cast<const std::byte*>(tensor.data), ggml_nbytes(&tensor)};
}

/// Pages must be unlocked before they can be released.
void unlock_and_release(std::span<const std::byte> bytes) {
    munlock(bytes.data(), bytes.size());
    release_memory(bytes);
}

}  // namespace

WeightCache::WeightCache() = default;

WeightCache::WeightCache(MappingGuard& mapping, std::string mapped_buffer, bool locks)
    : mapping_(&mapping), mapped_buffer_(std::move(mapped_buffer)), locks_(locks) {}

WeightCache::~WeightCache() = default;

void WeightCache::use_file(std::unique_ptr<PackedFile> file) {
    const std::scoped_lock lock(mutex_);
    assert(file_ == nullptr);
    file_ = std::move(file);
    is_loaded_ = false;
}

uint64_t WeightCache::verify(ThreadPool& threads) {
    const std::scoped_lock lock(mutex_);
    if (is_loaded_ && (file_ == nullptr || file_->check())) return load_count_;
    is_loaded_ = false;  // So that the next call tries again if this one throws.
    if (file_ != nullptr) file_->open(threads);
    for (const auto& [tensor, packed] : packed_) load(*tensor, packed, threads);
    is_loaded_ = true;
    return ++load_count_;
}

const PackedWeights* WeightCache::pack(const Tensor& tensor, ThreadPool& threads) {
    const std::scoped_lock lock(mutex_);
    if (const auto known = packed_.find(&tensor); known != packed_.end()) return &known->second;
    const std::optional<MatrixStack> shape = MatrixStack::of(tensor);
    if (!shape || !is_weight(tensor)) return nullptr;

    std::byte* const stored =
        file_ != nullptr && is_mapped(tensor) ? file_->find(tensor.name, *shape) : nullptr;
    const PackedWeights packed{.type = shape->type,
                               .panels = shape->panels(),
                               .panel_bytes = shape->panel_bytes(),
                               .data = stored != nullptr ? stored : allocate(shape->packed_bytes()),
                               .is_paged = stored != nullptr && !file_->fits_in_memory()};
    load(tensor, packed, threads);
    return &packed_.emplace(&tensor, packed).first->second;
}

void WeightCache::load(const Tensor& tensor, const PackedWeights& packed, ThreadPool& threads) const {
    if (file_ == nullptr || !file_->maps(packed.data)) {
        fill(tensor, packed, threads);
        return;
    }
    if (is_in_model_file(tensor)) unlock_and_release(source_bytes(tensor));
    const std::span bytes(packed.data, MatrixStack(packed.type, tensor).packed_bytes());
    if (!packed.is_paged) page_in(bytes);
    if (locks_) mlock(bytes.data(), bytes.size());
}

void WeightCache::fill(const Tensor& tensor, const PackedWeights& packed, ThreadPool& threads) const {
    const MatrixStack shape(packed.type, tensor);
    const size_t stride = divide_up(kStrideBytes, shape.panel_bytes());
    for (size_t first = 0; first < shape.panel_count(); first += stride) {
        const size_t end = std::min(first + stride, shape.panel_count());
        const auto rows =
            source_bytes(tensor).first(shape.source_offset(end)).subspan(shape.source_offset(first));
        const std::span panels(packed.panel(0, first), packed.panel(0, end));
        const auto pack_stride = [&] { shape.pack(first, rows.data(), panels, threads); };
        if (is_in_model_file(tensor)) {
            page_in(rows);
            mapping_->read(pack_stride);
            unlock_and_release(rows);
        } else {
            // Not released: that would zero it, and something may still read the tensor.
            pack_stride();
        }
        // A failure is ignored: loading the model has already warned if RLIMIT_MEMLOCK is too low.
        if (locks_) mlock(panels.data(), panels.size());
    }
}

void WeightCache::detach(const Tensor& tensor) {
    const Tensor& whole = tensor.view_src != nullptr ? *tensor.view_src : tensor;
    const std::scoped_lock lock(mutex_);
    if (!is_in_model_file(whole)) return;
    const std::span<const std::byte> bytes = source_bytes(whole);
    mapping_->detach(bytes);
    if (locks_) mlock(bytes.data(), bytes.size());
    detached_.insert(&whole);
}

/// Whether llama.cpp has mapped it from the model's file, even if it was detached since.
bool WeightCache::is_mapped(const Tensor& tensor) const {
    return mapping_ != nullptr && is_weight(tensor) &&
           ggml_backend_buffer_name(tensor.buffer) == mapped_buffer_;
}

bool WeightCache::is_in_model_file(const Tensor& tensor) const {
    return is_mapped(tensor) && !detached_.contains(&tensor);
}

void WeightCache::release() {
    const std::scoped_lock lock(mutex_);
    is_loaded_ = false;
    if (file_ != nullptr) file_->close();
    for (const MappedMemory& region : regions_) unlock_and_release(region.bytes());
}

std::byte* WeightCache::allocate(size_t bytes) {
    bytes = round_up(bytes, 64);
    if (unused_.size() < bytes) unused_ = regions_.emplace_back(std::max(bytes, kRegionBytes)).bytes();
    return std::exchange(unused_, unused_.subspan(bytes)).data();
}

void decode_row(const Tensor& tensor, const std::byte* row, std::span<float> out) {
    if (tensor.type == GGML_TYPE_F32) {
        std::memcpy(out.data(), row, out.size_bytes());
    } else if (tensor.type == GGML_TYPE_F16) {  // Attention that is not fused reads the whole KV cache here.
        kernels::widen({reinterpret_cast<const uint16_t*>(row), out.size()}, out);
    } else {
        ggml_get_type_traits(tensor.type)->to_float(row, out.data(), static_cast<int64_t>(out.size()));
    }
}

bool can_decode_rows(const Tensor& tensor) {
    return has_dense_rows(tensor) &&
           (tensor.type == GGML_TYPE_F32 || ggml_get_type_traits(tensor.type)->to_float != nullptr);
}

}  // namespace reprise::executor
