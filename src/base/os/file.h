#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <utility>

namespace reprise {

/// An open file. Every failure throws an Error that names it: `not_found` if it is absent.
class File {
public:
    static File open(const std::filesystem::path& path);

    /// Makes an empty file for writing that only its owner can read, in place of any that is there.
    static File create(const std::filesystem::path& path);

    File(File&& other) noexcept : path_(std::move(other.path_)), fd_(std::exchange(other.fd_, -1)) {}
    File(const File&) = delete;
    File& operator=(File&&) = delete;
    File& operator=(const File&) = delete;
    ~File();

    /// Reads on from the last read. Returns less than `out.size()` only at the end of the file.
    size_t read(std::span<std::byte> out);

    /// The same from `offset`, without moving on. Any thread may call.
    [[nodiscard]] size_t read_at(uint64_t offset, std::span<std::byte> out) const;

    void write(std::span<const std::byte> data);

    /// Returns when what was written is on the disk.
    void sync();

    /// Changes whenever the file's content may have.
    struct Stamp {
        uint64_t device, inode, bytes;
        int64_t modified_ns, changed_ns;

        bool operator==(const Stamp&) const = default;
    };
    [[nodiscard]] Stamp stamp() const;

    [[nodiscard]] const std::filesystem::path& path() const { return path_; }
    [[nodiscard]] int descriptor() const { return fd_; }

private:
    File(std::filesystem::path path, int flags);
    [[noreturn]] void fail(const char* action) const;

    std::filesystem::path path_;
    int fd_;
};

/// Makes `path`, for its owner alone, and any missing parents.
void make_private_directory(const std::filesystem::path& path);

/// Returns when the folder's list of names is on the disk, if its file system can say so.
void sync_directory(const std::filesystem::path& path);

}  // namespace reprise
