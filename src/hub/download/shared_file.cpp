#include "hub/download/shared_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/os/file.h"
#include "base/os/machine.h"

namespace reprise::hub {

namespace fs = std::filesystem;

SharedFile::SharedFile(fs::path path) : path_(std::move(path)) {
    fs::create_directories(path_.parent_path());
    while (!open_and_lock()) ::close(fd_);
}

SharedFile::~SharedFile() {
    ::close(fd_);
}

// Returns false if the wait was interrupted, or the last holder renamed or removed the file meanwhile.
bool SharedFile::open_and_lock() {
    fd_ = ::open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, DEFFILEMODE);
    if (fd_ < 0) fail("open");
    // If the file system has no locks, continue without one: downloads are verified anyway.
    if (::flock(fd_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        log::warning("waiting for another process to finish with {}", path_.string());
        if (::flock(fd_, LOCK_EX) != 0 && errno == EINTR) return false;
    }
    struct stat held{};
    struct stat named{};
    return ::fstat(fd_, &held) == 0 && ::stat(path_.c_str(), &named) == 0 && held.st_ino == named.st_ino;
}

uint64_t SharedFile::size() const {
    struct stat status{};
    if (::fstat(fd_, &status) != 0) fail("examine");
    return static_cast<uint64_t>(status.st_size);
}

void SharedFile::clear() {
    if (::ftruncate(fd_, 0) != 0) fail("empty");
}

void SharedFile::append(std::span<const std::byte> data) {
    while (!data.empty()) {
        const ssize_t count = ::write(fd_, data.data(), data.size());
        if (count < 0 && errno != EINTR) fail("write");
        if (count > 0) data = data.subspan(static_cast<size_t>(count));
    }
}

void SharedFile::publish(const fs::path& to) {
    if (::fdatasync(fd_) != 0) fail("write");
    fs::rename(path_, to);
    path_ = to;
}

void SharedFile::fail(const char* action) const {
    throw Error(ErrorKind::unavailable,
                fmt::format("cannot {} {}: {}", action, path_.string(), errno_text()));
}

void write_text(const fs::path& path, std::string_view text) {
    // The temporary file is hidden, since other programs treat every visible name in refs/ as a branch.
    SharedFile file(path.parent_path() / ("." + path.filename().string() + ".incomplete"));
    file.clear();
    file.append(std::as_bytes(std::span(text)));
    file.publish(path);
}

std::optional<std::string> read_text(const fs::path& path) {
    constexpr uint64_t kLimitMiB = 256;
    if (!fs::exists(path)) return std::nullopt;
    File file = File::open(path);
    const uint64_t bytes = file.stamp().bytes;
    if (bytes > kLimitMiB * kMiB) {
        throw Error(ErrorKind::invalid,
                    fmt::format("{} is over {} MiB, too large for what it is", path.string(), kLimitMiB));
    }
    std::string text(bytes, '\0');
    text.resize(file.read(std::as_writable_bytes(std::span(text))));
    return text;
}

}  // namespace reprise::hub
