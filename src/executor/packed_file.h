#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/os/file_cache.h"
#include "base/os/mapped_file.h"
#include "base/os/pinned_file.h"
#include "base/thread_pool.h"
#include "executor/matrix_stack.h"

namespace reprise::executor {

/// A tensor in a model's file.
struct StoredTensor {
    std::string name;
    MatrixStack shape;
    PinnedFile* file;
    uint64_t offset;
};

/// The panels of a model's tensors, one after the other in a mapped file. The file needs no header, as its
/// layout follows from the list of tensors.
///
/// Each tensor has a fixed address. While no file is open, that is private memory, which the caller may fill.
/// One thread at a time may call.
class PackedFile {
public:
    /// There must be at least one tensor, and their files must outlive this.
    PackedFile(std::vector<StoredTensor> tensors, std::unique_ptr<FileCache> cache);

    /// The address of a tensor's panels. Null if there is no tensor of that name and shape.
    [[nodiscard]] std::byte* find(const std::string& name, const MatrixStack& shape) const;

    /// Maps the file, after writing it if the cache has no intact one. If it has no room either, no file is
    /// open afterwards. Throws FileChanged if the model's files are needed and have changed.
    void open(ThreadPool& threads);

    /// Frees the memory, whether it is the file's or private.
    void close();

    /// Whether `address` is in an open file.
    [[nodiscard]] bool maps(const std::byte* address) const;

    /// If not, the system keeps evicting the file's pages and reading them again.
    [[nodiscard]] bool fits_in_memory() const { return fits_in_memory_; }

    /// False if a read since open() may have seen wrong bytes. The file is then removed from the cache. It
    /// costs one fstat, unless the file was deleted, renamed or the like: then it is read once.
    bool check();

private:
    [[nodiscard]] Key key() const;
    void produce(const FileCache::Sink& sink, ThreadPool& threads) const;
    bool is_file_intact(FileCache::Entry& entry) const;

    std::vector<StoredTensor> tensors_;
    std::vector<size_t> offsets_;  ///< Of each tensor's panels, and then of the end.
    std::unique_ptr<FileCache> cache_;
    MappedFile mapping_;
    bool fits_in_memory_;
    std::optional<FileCache::Entry> entry_;
};

/// Whether weights of this size leave enough of the machine's memory for the KV cache and all else.
[[nodiscard]] bool weights_fit_in_memory(uint64_t bytes);

}  // namespace reprise::executor
