#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "base/os/env.h"
#include "base/os/pinned_file.h"
#include "cache/disk/index.h"

namespace reprise::disk {

/// The cache folder: a SQLite index, and one file for each record. If it is deleted or its index is damaged,
/// which may happen at any time, it starts again empty. An I/O error is not damage, and discards nothing.
/// Each thread needs its own object.
///
/// A record's row is committed before its file is written, and its file is removed before its row. So a
/// killed process never leaves a file that the budget does not count or that a deletion cannot find.
class CacheFolder {
public:
    /// `lock_timeout` is how long to wait while another connection has the index locked.
    explicit CacheFolder(std::filesystem::path path, Env& env = Env::system(),
                         std::chrono::milliseconds lock_timeout = sqlite::kBusyTimeout)
        : path_(std::move(path)), env_(env), lock_timeout_(lock_timeout) {}

    /// Calls `work` with the index, which is created if need be. If the index seems damaged, `work` is called
    /// again on a new connection, and if that confirms the damage, once more on an empty index.
    void use(const std::function<void(Index&)>& work);

    /// Like use(), but logs a failure and returns false. Only the process's first failure is a warning.
    bool attempt(const std::function<void(Index&)>& work) noexcept;

    /// Like use(), for work that removes records and so must succeed on a full disk too.
    void use_to_remove(const std::function<void(Index&)>& work);

    /// Whether there are records, or an index that may list some. Throws IoError if it cannot tell.
    [[nodiscard]] bool may_hold_state() const;

    /// Whether there is an index. Throws IoError if it cannot tell.
    [[nodiscard]] bool exists() const;

    /// Tells all processes that `model` is in use, until the file is closed. Nothing if that fails.
    [[nodiscard]] std::optional<File> announce(ModelId model) const;

    /// Whether some process has announced `model`. True if it cannot tell.
    [[nodiscard]] bool is_in_use(ModelId model) const;

    /// Whether this object has discarded a damaged index.
    [[nodiscard]] bool has_discarded() const { return has_discarded_; }

    /// Whether the record's file exists. Throws IoError if it cannot tell.
    [[nodiscard]] bool has_file(const RecordHeader& header) const;

    /// Checks only that the row's file has the size that the row implies.
    [[nodiscard]] ReadStatus check_size(const IndexRow& row) const;

    /// See read_record(). Any thread may call this one.
    [[nodiscard]] ReadStatus read(const RecordHeader& header,
                                  std::span<const std::span<std::byte>> payload) const;

    struct Loaded {
        ReadStatus status;
        std::optional<RecordView> record;  ///< Present if the status is `ok`. It points into the buffer.
    };

    /// Reads a row's whole file into `buffer`, and checks that it is the record that the row describes.
    Loaded load(const IndexRow& row, std::vector<std::byte>& buffer) const;

    // The caller of these must hold the index's write lock, because all writers share one temporary file.

    /// Writes a record's file atomically.
    void write(const RecordHeader& header, std::span<const std::span<const std::byte>> payload) const;

    /// Whether a new file can be written and read back. If so, a record that cannot be read has a fault of
    /// its own, as opposed to one of the process or of the whole disk.
    [[nodiscard]] bool is_healthy() const;

    /// Removes a record's file and its row. See Index::remove.
    void erase(Index& index, const IndexRow& row, size_t remembered = 0) const;

    /// Removes a record's file, and keeps its row.
    void erase_file(const RecordHeader& header) const;

    /// Removes the temporary file, which a killed process may have left.
    void erase_unfinished() const;

    /// Removes the files that have no row, which only a power cut or another program leaves. Returns how many
    /// there were.
    uint64_t sweep(Index& index) const;

private:
    Index& open();
    [[nodiscard]] std::filesystem::path file_of(const RecordHeader& header) const;
    [[nodiscard]] uint64_t index_inode() const;
    [[nodiscard]] bool suggests_damage(const sqlite::DatabaseError& failure) const;
    void discard_index();

    std::filesystem::path path_;
    Env& env_;
    std::chrono::milliseconds lock_timeout_;
    std::optional<Index> index_;
    uint64_t opened_inode_ = 0;
    bool has_discarded_ = false;
};

/// A DigestCache that is stored in the index of this cache folder.
DigestCache digest_cache(const std::filesystem::path& folder, Env& env = Env::system());

}  // namespace reprise::disk
