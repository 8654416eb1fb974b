#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "base/os/pinned_file.h"
#include "cache/disk/index.h"

namespace reprise::disk {

/// The cache folder: an index, and a file for each record. It may be deleted or damaged at any time, and
/// then starts again empty. Each thread needs an object of its own.
///
/// A record's row is committed before its file is written, and its file is removed before its row. So
/// wherever a process is killed, no file is left that the budget does not count or a deletion cannot find.
class CacheFolder {
public:
    /// `timeout` is for the locks of others.
    explicit CacheFolder(std::filesystem::path path, std::chrono::milliseconds timeout = sqlite::kBusyTimeout)
        : path_(std::move(path)), timeout_(timeout) {}

    /// Calls `work` with the index, and once more with an empty one if that proves damaged.
    void use(const std::function<void(Index&)>& work);

    /// As use(), but a failure is a warning, once for the process, and the result is then false.
    bool attempt(const std::function<void(Index&)>& work) noexcept;

    /// As use(), for work that removes records, and so must go through on a full disk too.
    void use_to_remove(const std::function<void(Index&)>& work);

    /// Whether there are records, or an index that may list some.
    [[nodiscard]] bool may_hold_state() const;

    /// Whether there is an index. The calls above make one.
    [[nodiscard]] bool exists() const;

    /// Whether this object has had to give up a damaged index.
    [[nodiscard]] bool has_discarded() const { return has_discarded_; }

    [[nodiscard]] std::filesystem::path file_of(const RecordHeader& header) const;

    /// Reads a row's file into `buffer`. Nothing, unless it is sound and the record that the row describes.
    std::optional<RecordView> load(const IndexRow& row, std::vector<std::byte>& buffer) const;

    // These need the index's write lock, which is what lets all writers share one temporary file.

    /// Writes a record so that it appears whole or not at all.
    void write(const RecordHeader& header, std::span<const std::span<const std::byte>> payload) const;

    /// Removes a record's file and its row. See Index::remove.
    void erase(Index& index, const IndexRow& row, size_t remembered = 0) const;

    /// Removes what a killed process was writing.
    void erase_unfinished() const;

    /// Removes the files that no row accounts for, which only a power cut or a stranger leaves. Returns how
    /// many.
    uint64_t sweep(Index& index) const;

private:
    Index& open();
    [[nodiscard]] bool is_ruined(const sqlite::DatabaseError& failure) const;
    void discard_index() noexcept;

    std::filesystem::path path_;
    std::chrono::milliseconds timeout_;
    std::optional<Index> index_;
    uint64_t index_inode_ = 0;
    bool has_discarded_ = false;
};

/// Remembers the digests of files in the index of this cache folder.
DigestCache digest_cache(const std::filesystem::path& folder);

}  // namespace reprise::disk
