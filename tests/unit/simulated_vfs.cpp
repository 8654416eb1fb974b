#include "simulated_vfs.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <memory>

namespace reprise {

/// SQLite allocates the memory, and knows it as its first member.
struct SimulatedVfs::OpenFile {
    sqlite3_file base;
    SimulatedVfs* vfs;
    SimulatedDisk::Handle* handle;  ///< Owned. xClose deletes it.
    bool is_read_only;
    int last_errno;

    static OpenFile& of(sqlite3_file* file) { return *reinterpret_cast<OpenFile*>(file); }

    template <class Operation>
    int attempt(int failure_code, const Operation& operation) {
        const int code = vfs->attempt(failure_code, operation);
        if (code != SQLITE_OK) last_errno = vfs->last_errno_;
        return code;
    }

    int read(std::span<std::byte> out, uint64_t offset) {
        size_t count = 0;
        if (attempt(SQLITE_IOERR, [&] { count = handle->read_at(offset, out); }) != SQLITE_OK)
            return last_errno == EIO ? SQLITE_IOERR_CORRUPTFS : SQLITE_IOERR_READ;
        if (count == out.size()) return SQLITE_OK;
        last_errno = 0;
        std::ranges::fill(out.subspan(count), std::byte{0});
        return SQLITE_IOERR_SHORT_READ;
    }

    int write(std::span<const std::byte> data, uint64_t offset) {
        const int code = attempt(SQLITE_IOERR_WRITE, [&] { writable().write_at(offset, data); });
        return code != SQLITE_OK && last_errno == ENOSPC ? SQLITE_FULL : code;
    }

    [[nodiscard]] SimulatedDisk::Handle& writable() const {
        if (is_read_only) throw IoError("write", handle->path(), EBADF);
        return *handle;
    }
};

template <class Operation>
int SimulatedVfs::attempt(int failure_code, const Operation& operation) try {
    operation();
    return SQLITE_OK;
} catch (const IoError& error) {
    last_errno_ = error.code().value();
    return failure_code;
}

const sqlite3_io_methods* SimulatedVfs::file_methods() {
    static const sqlite3_io_methods methods{
        .iVersion = 1,
        .xClose =
            [](sqlite3_file* file) {
                delete OpenFile::of(file).handle;
                return SQLITE_OK;
            },
        .xRead =
            [](sqlite3_file* file, void* data, int size, sqlite3_int64 offset) {
                return OpenFile::of(file).read(std::span(static_cast<std::byte*>(data), size), offset);
            },
        .xWrite =
            [](sqlite3_file* file, const void* data, int size, sqlite3_int64 offset) {
                return OpenFile::of(file).write(std::span(static_cast<const std::byte*>(data), size), offset);
            },
        .xTruncate =
            [](sqlite3_file* file, sqlite3_int64 size) {
                OpenFile& self = OpenFile::of(file);
                return self.attempt(SQLITE_IOERR_TRUNCATE, [&] { self.writable().truncate(size); });
            },
        .xSync =
            [](sqlite3_file* file, int /*flags*/) {
                OpenFile& self = OpenFile::of(file);
                return self.attempt(SQLITE_IOERR_FSYNC, [&] { self.handle->sync(); });
            },
        .xFileSize =
            [](sqlite3_file* file, sqlite3_int64* size) {
                OpenFile& self = OpenFile::of(file);
                return self.attempt(SQLITE_IOERR_FSTAT,
                                    [&] { *size = static_cast<sqlite3_int64>(self.handle->stamp().bytes); });
            },
        .xLock = [](sqlite3_file* /*file*/, int /*level*/) { return SQLITE_OK; },
        .xUnlock = [](sqlite3_file* /*file*/, int /*level*/) { return SQLITE_OK; },
        .xCheckReservedLock =
            [](sqlite3_file* /*file*/, int* is_locked) {
                *is_locked = 0;
                return SQLITE_OK;
            },
        .xFileControl =
            [](sqlite3_file* file, int request, void* result) {
                if (request != SQLITE_FCNTL_LAST_ERRNO) return SQLITE_NOTFOUND;
                *static_cast<int*>(result) = OpenFile::of(file).last_errno;
                return SQLITE_OK;
            },
        .xSectorSize = [](sqlite3_file* /*file*/) { return 512; },
        .xDeviceCharacteristics = [](sqlite3_file* /*file*/) { return SQLITE_IOCAP_POWERSAFE_OVERWRITE; },
    };
    return &methods;
}

// Like the unix VFS, it falls back to reading if a file cannot be opened for writing.
int SimulatedVfs::open(const char* path, sqlite3_file* file, int flags, int* granted_flags) {
    file->pMethods = nullptr;
    if (path == nullptr) return SQLITE_CANTOPEN;  // Temporary files are not simulated.
    std::unique_ptr<SimulatedDisk::Handle> handle;
    const auto open_file = [&] { handle = disk_.open_database(path, (flags & SQLITE_OPEN_CREATE) != 0); };
    if (attempt(SQLITE_CANTOPEN, open_file) != SQLITE_OK) {
        flags = (flags & ~(SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE)) | SQLITE_OPEN_READONLY;
        if (attempt(SQLITE_CANTOPEN, open_file) != SQLITE_OK) return SQLITE_CANTOPEN;
    }
    OpenFile::of(file) = {.base = {.pMethods = file_methods()},
                          .vfs = this,
                          .handle = handle.release(),
                          .is_read_only = (flags & SQLITE_OPEN_READONLY) != 0,
                          .last_errno = 0};
    if (granted_flags != nullptr) *granted_flags = flags;
    return SQLITE_OK;
}

// The calls that touch no file stay those of the default VFS.
SimulatedVfs::SimulatedVfs(SimulatedDisk& disk, unsigned seed)
    : disk_(disk), name_(fmt::format("simulated-{}", fmt::ptr(this))), vfs_(*sqlite3_vfs_find(nullptr)) {
    vfs_.szOsFile = sizeof(OpenFile);
    vfs_.zName = name_.c_str();
    vfs_.pAppData = this;
    vfs_.xOpen = [](sqlite3_vfs* vfs, const char* path, sqlite3_file* file, int flags, int* granted_flags) {
        return of(vfs).open(path, file, flags, granted_flags);
    };
    vfs_.xDelete = [](sqlite3_vfs* vfs, const char* path, int /*syncs_folder*/) {
        return of(vfs).attempt(SQLITE_IOERR_DELETE, [&] { of(vfs).disk_.remove(path); });
    };
    vfs_.xAccess = [](sqlite3_vfs* vfs, const char* path, int /*flags*/, int* exists) {
        return of(vfs).attempt(SQLITE_IOERR_ACCESS, [&] {
            *exists = of(vfs).disk_.stat(path).value_or(FileStamp()).bytes > 0 ? 1 : 0;
        });
    };
    vfs_.xFullPathname = [](sqlite3_vfs* /*vfs*/, const char* path, int size, char* out) {
        sqlite3_snprintf(size, out, "%s", path);
        return SQLITE_OK;
    };
    vfs_.xGetLastError = [](sqlite3_vfs* vfs, int /*size*/, char* /*text*/) { return of(vfs).last_errno_; };
    sqlite3_vfs_register(&vfs_, /*makeDflt=*/0);
    // Zero would mean a seed from the system.
    sqlite3_test_control(SQLITE_TESTCTRL_PRNG_SEED, static_cast<int>(seed + 1), nullptr);
}

SimulatedVfs::~SimulatedVfs() {
    sqlite3_test_control(SQLITE_TESTCTRL_PRNG_SEED, 0, nullptr);
    sqlite3_vfs_unregister(&vfs_);
}

}  // namespace reprise
