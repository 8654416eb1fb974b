#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace reprise::hub {

/// An append-only file, held under an exclusive lock between processes. Other users may read it as far as the
/// umask allows, since model caches are often shared. Every failure throws an Error that names the file.
class SharedFile {
public:
    /// Opens or creates `path` and its folders, and waits for the lock.
    explicit SharedFile(std::filesystem::path path);
    SharedFile(const SharedFile&) = delete;
    SharedFile& operator=(const SharedFile&) = delete;
    ~SharedFile();

    [[nodiscard]] uint64_t size() const;
    void clear();
    void append(std::span<const std::byte> data);

    /// Syncs the file and renames it to `to`, so that `to` is either complete or absent.
    void publish(const std::filesystem::path& to);

private:
    bool open_and_lock();
    [[noreturn]] void fail(const char* action) const;

    std::filesystem::path path_;
    int fd_ = -1;
};

/// Replaces the file at `path` atomically.
void write_text(const std::filesystem::path& path, std::string_view text);

/// The whole of a file, or nothing if it is absent. Throws if it is too large to be metadata.
std::optional<std::string> read_text(const std::filesystem::path& path);

}  // namespace reprise::hub
