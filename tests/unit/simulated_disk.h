#pragma once

// An in-memory Env whose faults all follow from one seed.
//
// The fault model. The disk cache must survive all of these:
//  - Any file operation may fail with EIO, EMFILE, ENOMEM or EACCES, and then has no effect.
//  - A write that does not fit the capacity fails with ENOSPC, after writing a part.
//  - A stored bit may flip, in any file.
//  - A file other than a database or its journal may get a bad sector. Its reads fail until it is replaced.
//  - The process may be killed between any two operations. All that it wrote survives.
//  - The power may be cut between any two operations. Of what changed since it was synced or written back,
//    each directory entry, each file's size and each 512-byte sector is independently old or new.
//
// Not modelled: slow operations, several processes and so locks, misdirected writes, permanent bad sectors
// in a database, and the loss of a folder.
//
// SQLite reaches the same files through a VFS (simulated_vfs.cpp) that reports errors as its unix VFS does.
// Only one thread may call.

#include <cerrno>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <set>
#include <vector>

#include "base/os/env.h"

namespace reprise {

class SimulatedVfs;

class SimulatedDisk final : public Env {
public:
    /// The chances are for each file operation.
    struct Faults {
        double io_error = 0;
        double bit_flip = 0;
        double bad_sector = 0;
        uint64_t capacity = uint64_t{64} << 20U;
    };

    /// How often each fault has happened.
    struct Counts {
        size_t io_errors = 0;
        size_t full_writes = 0;
        size_t bit_flips = 0;
        size_t bad_reads = 0;
        size_t lost_sectors = 0;
    };

    struct Inode {
        uint64_t number = 0;
        std::vector<std::byte> data;
        std::vector<std::byte> durable;  ///< The content as last synced or written back.
        bool is_database = false;
        bool has_bad_sector = false;
    };

    /// An open file, with the extra calls that SQLite needs.
    class Handle final : public FileHandle {
    public:
        Handle(SimulatedDisk& disk, const Path& file, std::shared_ptr<Inode> inode)
            : FileHandle(file), disk_(disk), inode_(std::move(inode)) {}

        size_t read(std::span<std::byte> out) override;
        [[nodiscard]] size_t read_at(uint64_t offset, std::span<std::byte> out) const override;
        void write(std::span<const std::byte> data) override;
        void write_at(uint64_t offset, std::span<const std::byte> data);
        void truncate(uint64_t size);
        void sync() override;
        [[nodiscard]] FileStamp stamp() const override;
        [[nodiscard]] int descriptor() const override { return -1; }

    private:
        /// Grows the file towards `size`, as far as the capacity allows.
        void grow(uint64_t size);

        SimulatedDisk& disk_;
        std::shared_ptr<Inode> inode_;
        uint64_t position_ = 0;
    };

    explicit SimulatedDisk(unsigned seed);
    ~SimulatedDisk() override;

    Faults faults;
    Counts counts;

    /// Makes everything durable, as the kernel does from time to time.
    void write_back();

    /// Lets `operations` more succeed. All later ones fail, so the process can leave no further trace.
    void crash_after(size_t operations) { crash_at_ = operations_ + operations; }
    [[nodiscard]] bool has_crashed() const { return crash_at_ && operations_ >= *crash_at_; }

    // No file may be open during these two.

    /// Ends a crash as a killed process.
    void restart() { crash_at_.reset(); }

    /// Ends a crash as a power cut: loses unsynced changes at random, and changes the boot id.
    void power_cycle();

    /// The space that the files under `folder` take, in whole blocks. By default, all files.
    [[nodiscard]] uint64_t used_bytes(const std::string& folder = "") const;

    /// Zero if there is no such file. Unlike stat(), it cannot fail and is not an operation.
    [[nodiscard]] uint64_t inode_number(const Path& path) const;

    /// A hash of every operation so far, in order, with its path and extent.
    [[nodiscard]] uint64_t trace() const { return trace_; }

    /// Opens a file for SQLite.
    std::unique_ptr<Handle> open_database(const Path& path, bool creates);

    std::unique_ptr<FileHandle> open(const Path& path) override;
    std::unique_ptr<FileHandle> create(const Path& path) override;
    std::optional<FileStamp> stat(const Path& path) override;
    bool can_access(const Path& path, Access access) override;
    void rename(const Path& from, const Path& to) override;
    void remove(const Path& path) override;
    std::vector<Path> list(const Path& folder) override;
    void make_directory(const Path& folder) override;
    void sync_directory(const Path& folder) override;
    uint64_t free_bytes(const Path& path) override;
    const char* prepare_database(const Path& path) override;

    /// Time advances by ten microseconds with each operation.
    std::chrono::steady_clock::time_point now() override;
    std::chrono::system_clock::time_point wall_time() override;

    /// There are no programs on this disk, so it always throws.
    ProcessResult run(const ProcessSpec& spec) override { throw IoError("run", spec.program, ENOENT); }

    uint64_t memory_bytes() override { return uint64_t{1} << 30U; }
    size_t usable_cores() override { return 1; }  // So that a restore starts no threads.
    std::string boot_id() override { return std::to_string(boots_); }

private:
    using Files = std::map<std::string, std::shared_ptr<Inode>>;

    /// Counts and traces an operation, and injects faults. Throws if the operation is to fail.
    void begin(std::string_view action, const Path& path, uint64_t offset = 0, uint64_t size = 0);
    void decay();
    bool happens(double chance);
    std::shared_ptr<Inode> find(const Path& path, bool creates);
    std::vector<std::byte> torn(const Inode& inode);

    std::mt19937 random_;
    Files files_;
    Files durable_files_;
    std::set<std::string> folders_{"/"};
    uint64_t inodes_ = 0;
    uint64_t operations_ = 0;
    std::optional<uint64_t> crash_at_;
    uint64_t boots_ = 0;
    uint64_t trace_ = 0;
    std::unique_ptr<SimulatedVfs> vfs_;
};

}  // namespace reprise
