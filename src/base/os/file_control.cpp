#include "base/os/file_control.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "base/os/machine.h"

namespace reprise {

bool try_lock(const File& file, LockKind kind) {
    return ::flock(file.descriptor(), (kind == LockKind::shared ? LOCK_SH : LOCK_EX) | LOCK_NB) == 0 ||
           errno != EWOULDBLOCK;
}

void lock_offset(const File& file, int64_t offset) {
    struct flock lock{.l_type = F_RDLCK, .l_whence = SEEK_SET, .l_start = offset, .l_len = 1};
    ::fcntl(file.descriptor(), F_OFD_SETLK, &lock);
}

bool is_offset_locked(const File& file, int64_t offset) {
    struct flock lock{.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = offset, .l_len = 1};
    return ::fcntl(file.descriptor(), F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

void touch(const File& file) {
    ::futimens(file.descriptor(), nullptr);
}

void preallocate(const File& file, uint64_t bytes) {
    if (::fallocate(file.descriptor(), 0, 0, static_cast<off_t>(bytes)) != 0 && errno != EOPNOTSUPP)
        throw IoError("write", file.path(), errno);
}

void write_behind(const File& file, uint64_t end) {
    constexpr uint64_t kMaxInFlight = 16 * kMiB;
    ::sync_file_range(file.descriptor(), 0, 0, SYNC_FILE_RANGE_WRITE);
    if (end <= kMaxInFlight) return;
    // Waiting consumes the report of a failed write, which a later fsync would not repeat.
    if (::sync_file_range(file.descriptor(), 0, static_cast<off_t>(end - kMaxInFlight),
                          SYNC_FILE_RANGE_WAIT_BEFORE) != 0 &&
        errno != ENOSYS) {
        throw IoError("write", file.path(), errno);
    }
}

void drop_from_page_cache(const File& file) {
    ::fdatasync(file.descriptor());
    ::posix_fadvise(file.descriptor(), 0, 0, POSIX_FADV_DONTNEED);
}

bool is_ram_disk(const std::filesystem::path& folder) {
    std::error_code ignored;
    struct statfs status{};
    std::filesystem::path path = std::filesystem::absolute(folder, ignored);
    while (::statfs(path.c_str(), &status) != 0 && path.has_relative_path()) path = path.parent_path();
    return std::cmp_equal(status.f_type, TMPFS_MAGIC) || std::cmp_equal(status.f_type, RAMFS_MAGIC);
}

}  // namespace reprise
