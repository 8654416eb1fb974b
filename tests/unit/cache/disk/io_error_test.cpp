// An I/O error is not damage: it costs one request its reuse, and removes nothing that may be intact.

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sqlite3.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>

#include "base/os/env_wrapper.h"
#include "cache/disk/maintenance.h"
#include "disk.h"
#include "refusal.h"

namespace reprise::disk {
namespace {

class FailingEnv : public EnvWrapper {
public:
    std::atomic<int> open_error = 0;      ///< If not zero, every open() fails with it.
    std::atomic<uint64_t> bad_inode = 0;  ///< This file cannot be opened, until it is removed.
    std::atomic<int> stat_error = 0;
    std::atomic<bool> is_index_foreign = false;  ///< Another user owns it, until it is removed.

    bool can_access(const Path& path, Access access) override {
        return !(is_index_foreign && path.filename() == "index.db") && EnvWrapper::can_access(path, access);
    }

    std::unique_ptr<FileHandle> open(const Path& path) override {
        if (open_error != 0) throw IoError("open", path, open_error);
        if (is_bad(path)) throw IoError("open", path, EIO);
        return EnvWrapper::open(path);
    }

    std::optional<FileStamp> stat(const Path& path) override {
        if (stat_error != 0) throw IoError("examine", path, stat_error);
        return EnvWrapper::stat(path);
    }

    void remove(const Path& path) override {
        if (is_bad(path)) bad_inode = 0;
        if (path.filename() == "index.db") is_index_foreign = false;
        EnvWrapper::remove(path);
    }

private:
    bool is_bad(const Path& path) {
        const std::optional<FileStamp> stamp = EnvWrapper::stat(path);
        return stamp && stamp->inode == bad_inode;
    }
};

/// Replaces a system call of SQLite's own unix VFS while it lives. Builds differ in which name they use.
class SqliteSyscall {
public:
    template <class Function>
    SqliteSyscall(std::initializer_list<const char*> names, Function* replacement) {
        for (const char* name : names)
            vfs_->xSetSystemCall(vfs_, name, reinterpret_cast<sqlite3_syscall_ptr>(replacement));
    }
    SqliteSyscall(const SqliteSyscall&) = delete;
    SqliteSyscall& operator=(const SqliteSyscall&) = delete;
    ~SqliteSyscall() { vfs_->xSetSystemCall(vfs_, nullptr, nullptr); }

private:
    sqlite3_vfs* vfs_ = sqlite3_vfs_find(nullptr);
};

class IoErrorTest : public testing::Test {
protected:
    void SetUp() override { disk.save(text, {300}); }

    TempDir home;
    FailingEnv env;
    Tokens text = random_tokens(300, 1);
    Disk disk{home, hybrid_shape(), {.bytes = 100 * kMiB}, "model", {}, env};
};

TEST_F(IoErrorTest, CostsOneRequestItsReuseAndKeepsTheRecords) {
    const std::set<fs::path> records = disk.records();
    const int64_t epoch = disk.disk_cache.epoch();
    for (const int error : {EIO, EMFILE, ENOMEM, EACCES}) {
        env.open_error = error;
        const TierResult found = disk.search(text);
        EXPECT_FALSE(found.prefix);
        EXPECT_FALSE(found.met_damage);
        EXPECT_TRUE(found.met_io_error);
        disk.save(text, {300});  // As the request would, after its prefill.
        EXPECT_EQ(disk.records(), records);
        env.open_error = 0;
        EXPECT_EQ(disk.resume(text), 300);
    }
    EXPECT_EQ(disk.disk_cache.epoch(), epoch);
}

TEST_F(IoErrorTest, ARecordThatStaysUnreadableIsReplacedByTheNextSave) {
    for (const fs::path& record : disk.records()) {
        env.bad_inode = File::open(record).stamp().inode;
        EXPECT_EQ(disk.resume(text), 0);
        disk.disk_cache.flush();
        EXPECT_TRUE(fs::exists(record));
        disk.save(text, {300});
        ASSERT_EQ(disk.resume(text), 300);
    }
}

TEST_F(IoErrorTest, VerifyReportsUnreadableRecordsAndKeepsThem) {
    env.bad_inode = File::open(*disk.records().begin()).stamp().inode;
    EXPECT_THAT([&] { verify(disk.folder, env); },
                is_refused("(8 passed, 0 were dropped)", ErrorKind::unavailable));
    env.bad_inode = 0;
    EXPECT_EQ(verify(disk.folder, env).sound.records, 9);
}

TEST_F(IoErrorTest, AFolderThatCannotBeExaminedIsNotTakenForAnEmptyOne) {
    env.stat_error = EIO;
    EXPECT_THROW(forget(disk.folder, invalidation_of("manual"), env), IoError);
    EXPECT_EQ(disk.resume(text), 0);
    env.stat_error = 0;
    EXPECT_EQ(disk.resume(text), 300);
}

TEST_F(IoErrorTest, AnIndexThatCannotBeReadIsKept) {
    // The first page stays readable, so that SQLite gets as far as running a statement.
    const auto failing_read = +[](int fd, void* out, size_t size, off_t offset) -> ssize_t {
        if (offset < 1024) return pread(fd, out, size, offset);
        errno = EIO;
        return -1;
    };
    {
        const SqliteSyscall fault({"pread", "pread64"}, failing_read);
        EXPECT_EQ(disk.resume(text), 0);
        EXPECT_THAT([&] { verify(disk.folder); }, is_refused("Input/output error", ErrorKind::unavailable));
    }
    EXPECT_EQ(disk.resume(text), 300);
}

TEST_F(IoErrorTest, AnIndexOfAnotherUserIsReplaced) {
    static const FailingEnv* current = nullptr;
    current = &env;
    const auto failing_open = +[](const char* path, int flags, int mode) {
        if ((flags & O_ACCMODE) == O_RDONLY || !current->is_index_foreign) return open(path, flags, mode);
        errno = EACCES;
        return -1;
    };
    const SqliteSyscall fault({"open"}, failing_open);
    env.is_index_foreign = true;
    require_writable(disk.folder, env);
    EXPECT_EQ(disk.resume(text), 0);
    disk.save(text, {300});
    EXPECT_EQ(disk.resume(text), 300);
}

TEST_F(IoErrorTest, AnIndexThatCannotBeOpenedForWritingIsKept) {
    const auto failing_open = +[](const char* path, int flags, int mode) {
        if ((flags & O_ACCMODE) == O_RDONLY) return open(path, flags, mode);
        errno = EACCES;
        return -1;
    };
    {
        const SqliteSyscall fault({"open"}, failing_open);
        EXPECT_THAT([&] { clear(disk.folder, std::nullopt); },
                    is_refused("Permission denied", ErrorKind::unavailable));
        EXPECT_THAT([&] { require_writable(disk.folder); }, is_refused("readonly", ErrorKind::unavailable));
    }
    EXPECT_EQ(disk.resume(text), 300);
}

}  // namespace
}  // namespace reprise::disk
