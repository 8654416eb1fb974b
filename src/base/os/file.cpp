#include "base/os/file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "base/error.h"

namespace reprise {

File::File(std::filesystem::path path, int flags)
    : path_(std::move(path)), fd_(::open(path_.c_str(), flags | O_CLOEXEC, S_IRUSR | S_IWUSR)) {
    if (fd_ < 0) fail("open");
}

File File::open(const std::filesystem::path& path) {
    return {path, O_RDONLY};
}

File File::create(const std::filesystem::path& path) {
    return {path, O_WRONLY | O_CREAT | O_TRUNC};
}

File::~File() {
    if (fd_ >= 0) ::close(fd_);
}

size_t File::read(std::span<std::byte> out) {
    size_t done = 0;
    while (done < out.size()) {
        const ssize_t count = ::read(fd_, out.subspan(done).data(), out.size() - done);
        if (count == 0) break;
        if (count < 0 && errno != EINTR) fail("read");
        if (count > 0) done += static_cast<size_t>(count);
    }
    return done;
}

size_t File::read_at(uint64_t offset, std::span<std::byte> out) const {
    size_t done = 0;
    while (done < out.size()) {
        const ssize_t count =
            ::pread(fd_, out.subspan(done).data(), out.size() - done, static_cast<off_t>(offset + done));
        if (count == 0) break;
        if (count < 0 && errno != EINTR) fail("read");
        if (count > 0) done += static_cast<size_t>(count);
    }
    return done;
}

void File::write(std::span<const std::byte> data) {
    while (!data.empty()) {
        const ssize_t count = ::write(fd_, data.data(), data.size());
        if (count < 0 && errno != EINTR) fail("write");
        if (count > 0) data = data.subspan(static_cast<size_t>(count));
    }
}

void File::sync() {
    if (::fsync(fd_) != 0) fail("write");
}

File::Stamp File::stamp() const {
    struct stat status{};
    if (::fstat(fd_, &status) != 0) fail("examine");
    const auto nanoseconds = [](const timespec& time) { return time.tv_sec * 1'000'000'000 + time.tv_nsec; };
    return {.device = status.st_dev,
            .inode = status.st_ino,
            .bytes = static_cast<uint64_t>(status.st_size),
            .modified_ns = nanoseconds(status.st_mtim),
            .changed_ns = nanoseconds(status.st_ctim)};
}

void File::fail(const char* action) const {
    const ErrorKind fault = errno == ENOENT ? ErrorKind::not_found : ErrorKind::unavailable;
    throw Error(fault, fmt::format("cannot {} {}: {}", action, path_.string(), errno_text()));
}

void make_private_directory(const std::filesystem::path& path) {
    const std::filesystem::path folder = path.has_filename() ? path : path.parent_path();
    std::error_code ignored;  // If a parent cannot be made, mkdir says why.
    std::filesystem::create_directories(folder.parent_path(), ignored);
    if (::mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) {
        throw Error(ErrorKind::unavailable,
                    fmt::format("cannot make the folder {}: {}", path.string(), errno_text()));
    }
}

void sync_directory(const std::filesystem::path& path) {
    const int fd = ::open(path.empty() ? "." : path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0) return;
    ::fsync(fd);
    ::close(fd);
}

}  // namespace reprise
