#include "executor/packed_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <random>
#include <set>
#include <utility>

#include "base/log.h"
#include "base/os/machine.h"

namespace reprise::executor {
namespace {

/// Each tensor starts on a cache line.
size_t padded_bytes(const MatrixStack& shape) {
    return round_up(shape.packed_bytes(), 64);
}

std::vector<size_t> lay_out(std::span<const StoredTensor> tensors) {
    std::vector<size_t> offsets{0};
    for (const StoredTensor& tensor : tensors) offsets.push_back(offsets.back() + padded_bytes(tensor.shape));
    return offsets;
}

/// What fixed rows become when packed. It stands for the revision of a type's panel layout, and cannot be
/// forgotten when that changes.
std::vector<std::byte> sample_panel(kernels::WeightType type) {
    constexpr size_t kColumns = 512;
    std::vector<std::byte> rows(kernels::panel_bytes(type, kColumns));
    std::vector<std::byte> panel(rows.size());
    std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed, cert-msc32-c, cert-msc51-cpp)
    for (std::byte& byte : rows) byte = static_cast<std::byte>(random());
    kernels::pack_panel(type, kColumns, rows, panel);
    return panel;
}

/// Passes bytes on in multiples of a huge page. The page cache keeps a file in pieces no larger than the
/// aligned writes that made it.
class HugePageWriter {
public:
    HugePageWriter(const FileCache::Sink& sink, size_t max_piece_bytes)
        : sink_(sink), buffer_(kHugePageBytes + max_piece_bytes) {}

    /// Memory for the next piece, which the caller fills before its next call.
    std::span<std::byte> append(size_t bytes) {
        if (const size_t whole = used_ / kHugePageBytes * kHugePageBytes; whole > 0) {
            sink_(buffer_.bytes().first(whole));
            used_ -= whole;
            std::memcpy(buffer_.bytes().data(), buffer_.bytes().data() + whole, used_);
        }
        return buffer_.bytes().subspan(std::exchange(used_, used_ + bytes), bytes);
    }

    void finish() { sink_(buffer_.bytes().first(used_)); }

private:
    static constexpr size_t kHugePageBytes = 2 * kMiB;

    const FileCache::Sink& sink_;
    MappedMemory buffer_;
    size_t used_ = 0;
};

}  // namespace

PackedFile::PackedFile(std::vector<StoredTensor> tensors, std::unique_ptr<FileCache> cache)
    : tensors_(std::move(tensors)),
      offsets_(lay_out(tensors_)),
      cache_(std::move(cache)),
      mapping_(offsets_.back()),
      fits_in_memory_(weights_fit_in_memory(offsets_.back())) {}

std::byte* PackedFile::find(const std::string& name, const MatrixStack& shape) const {
    const auto found = std::ranges::find(tensors_, name, &StoredTensor::name);
    if (found == tensors_.end() || found->shape != shape) return nullptr;
    return &mapping_.bytes()[offsets_[found - tensors_.begin()]];
}

void PackedFile::open(ThreadPool& threads) {
    close();
    std::optional<FileCache::Entry> entry =
        cache_->open(key(), offsets_.back(), [&](const FileCache::Sink& sink) { produce(sink, threads); });
    if (entry) {
        try {
            mapping_.map(entry->file, fits_in_memory_ ? MappedFile::Pages::huge : MappedFile::Pages::small);
            log::debug("mapped the packed weights from {}", entry->file.path().string());
            entry_ = std::move(entry);
            return;
        } catch (const IoError& failure) {
            log::info("{}", failure.what());
        }
    }
    if (fits_in_memory_) {
        log::info("packing the weights in memory");
    } else {
        log::warning(
            "packing {} MiB of weights in memory, which may run out: to run them from the disk, give --store "
            "and --cache-weights room for them",
            offsets_.back() / kMiB);
    }
}

void PackedFile::close() {
    mapping_.clear();
    entry_.reset();
}

bool PackedFile::maps(const std::byte* address) const {
    const std::span<const std::byte> all = mapping_.bytes();
    return entry_ && !std::less()(address, all.data()) && std::less()(address, all.data() + all.size());
}

bool PackedFile::check() {
    if (!entry_) return !mapping_.has_faulted();
    if (!mapping_.has_faulted() && is_file_intact(*entry_)) return true;
    log::warning("{} was changed or could not be read, so the weights are packed again",
                 entry_->file.path().string());
    cache_->discard(*entry_);
    return false;
}

bool PackedFile::is_file_intact(FileCache::Entry& entry) const try {
    const FileStamp now = entry.file.stamp();
    if (now == entry.stamp) return true;
    // After a write, right bytes prove nothing: they may have been wrong in between.
    const FileStamp before = entry.stamp;
    const auto is_unwritten = [&](const FileStamp& stamp) {
        return stamp.bytes == before.bytes && stamp.modified_ns == before.modified_ns;
    };
    return is_unwritten(now) && cache_->recheck(entry) && is_unwritten(entry.stamp);
} catch (const IoError&) {
    return false;
}

/// Covers everything that produce() reads. Metadata overrides do not matter, as they change no tensor's
/// bytes.
Key PackedFile::key() const {
    Hasher hasher;
    std::set<kernels::WeightType> sampled;
    for (size_t i = 0; i < tensors_.size(); ++i) {
        const auto& [name, shape, file, offset] = tensors_[i];
        hasher.value(file->digest()).value(offset).value(offsets_[i]);
        hasher.value(shape.columns).value(shape.rows).value(shape.matrices);
        if (sampled.insert(shape.type).second) hasher.bytes(sample_panel(shape.type));
    }
    return hasher.finish();
}

/// It reads the model's files and not their mappings, so it needs little memory whatever their size.
void PackedFile::produce(const FileCache::Sink& sink, ThreadPool& threads) const {
    size_t stride_bytes = 4 * kMiB;
    for (const StoredTensor& tensor : tensors_)
        stride_bytes = std::max(stride_bytes, tensor.shape.panel_bytes());
    const MappedMemory rows(stride_bytes);
    HugePageWriter writer(sink, stride_bytes);

    for (const auto& [name, shape, file, offset] : tensors_) {
        const uint64_t version = file->verify();
        bool is_whole = true;
        const size_t stride = stride_bytes / shape.panel_bytes();
        for (size_t first = 0; first < shape.panel_count() && is_whole; first += stride) {
            const size_t end = std::min(first + stride, shape.panel_count());
            const auto source = rows.bytes().first(shape.source_offset(end) - shape.source_offset(first));
            is_whole = file->file().read_at(offset + shape.source_offset(first), source) == source.size();
            shape.pack(first, source.data(), writer.append((end - first) * shape.panel_bytes()), threads);
        }
        if (file->verify() != version || !is_whole) {
            throw FileChanged(fmt::format("{} changed while its weights were being packed: try again",
                                          file->path().string()));
        }
        std::ranges::fill(writer.append(padded_bytes(shape) - shape.packed_bytes()), std::byte{});
    }
    writer.finish();
}

bool weights_fit_in_memory(uint64_t bytes) {
    return bytes <= memory_bytes() / 4 * 3;
}

}  // namespace reprise::executor
