#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>

#include "store/index.h"

namespace reprise::store {

/// The cache folder: an index, and a file for each record. It may be deleted or damaged at any time, and
/// then starts again empty. Each thread needs an object of its own.
class Folder {
public:
    explicit Folder(std::filesystem::path path) : path_(std::move(path)) {}

    /// Calls `work` with the index. If either fails, this warns, once for the process, and returns false.
    bool attempt(const std::function<void(Index&)>& work) noexcept;

    [[nodiscard]] std::filesystem::path file_of(const Label& label) const;

    /// Writes a record so that it appears whole or not at all. The caller must hold the index's write lock,
    /// which is what lets all writers share one temporary file.
    void write(const Label& label, std::span<const std::span<const std::byte>> payload) const;

    void erase(const Label& label) const;

    /// digest_of(file), remembered so that only the first start with a model reads it all.
    Key digest(const std::filesystem::path& file);

private:
    Index& open();
    void discard_index() noexcept;

    std::filesystem::path path_;
    std::optional<Index> index_;
    uint64_t index_inode_ = 0;
};

/// The SHA-256 of a file's content. Throws Error if it cannot be read.
Key digest_of(const std::filesystem::path& file);

}  // namespace reprise::store
