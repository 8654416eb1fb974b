#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace reprise::hub {

/// A file that one process at a time may add to. Others may read it as far as the umask allows, since
/// model caches are often shared. Every failure throws an Error that names it.
class SharedFile {
public:
    /// Opens or makes `path` and its folders, and waits until no one else has it open in this way.
    explicit SharedFile(std::filesystem::path path);
    SharedFile(const SharedFile&) = delete;
    SharedFile& operator=(const SharedFile&) = delete;
    ~SharedFile();

    [[nodiscard]] uint64_t size() const;
    void clear();
    void append(std::span<const std::byte> data);

    /// Gives the file its final name once its bytes are on the disk, so that `to` is whole or absent.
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
