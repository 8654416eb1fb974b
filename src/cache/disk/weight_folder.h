#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/os/env.h"
#include "base/os/file_cache.h"

namespace reprise::disk {

struct WeightUsage {
    uint64_t bytes = 0;
    uint64_t files = 0;
};

/// The folder of a store that holds packed weights, within a budget. Any number of processes may use it, and
/// anything in it may be deleted at any time. docs/storage.md describes its files.
///
/// Only open() creates the folder. usage(), verify() and clear() throw IoError.
class WeightFolder final : public FileCache {
public:
    /// Without a `budget`, there is room for half of the disk's free space, and always for one file.
    explicit WeightFolder(const std::filesystem::path& store, std::optional<uint64_t> budget = {},
                          Env& env = Env::system());

    std::optional<Entry> open(const Key& key, uint64_t bytes, const Producer& produce) override;
    bool recheck(Entry& entry) override;
    void discard(const Entry& entry) override;

    [[nodiscard]] const std::filesystem::path& path() const { return path_; }

    /// The bytes include those of a file that is being written.
    [[nodiscard]] WeightUsage usage() const;

    /// Zero if there is no such file.
    [[nodiscard]] uint64_t bytes_of(const Key& key) const;

    /// Whether some process has the file open.
    [[nodiscard]] bool is_mapped(const Key& key) const;

    /// Reads every file, and removes the damaged ones. Returns their number.
    uint64_t verify();

    /// Removes all files. One that is in use keeps its disk space until it is closed.
    void clear();
    void remove(const Key& key) const;

    /// Evicts files to free `bytes` on the store's disk, which is full. Returns whether it freed any, and
    /// does not throw.
    bool give_way(uint64_t bytes);

private:
    struct Listed {
        Key key;
        uint64_t bytes;
        int64_t used_ns;
    };

    [[nodiscard]] std::filesystem::path file_of(const Key& key) const;
    [[nodiscard]] std::filesystem::path note_of(const Key& key) const;
    [[nodiscard]] std::vector<Listed> list() const;
    [[nodiscard]] std::string note_for(const FileStamp& stamp) const;

    std::optional<Entry> find(const Key& key, uint64_t file_bytes);
    [[nodiscard]] bool renew_note(const Entry& entry) const;
    void write_note(const Key& key, const FileStamp& stamp) const;

    [[nodiscard]] File lock() const;
    void tidy();
    void remove_leftovers() const;
    void make_room(uint64_t file_bytes);
    bool evict(uint64_t bytes);
    void store(const Key& key, uint64_t file_bytes, const Producer& produce) const;

    std::filesystem::path path_;
    std::optional<uint64_t> budget_;
    Env& env_;
};

}  // namespace reprise::disk
