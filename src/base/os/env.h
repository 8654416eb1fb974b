#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "base/error.h"

namespace reprise {

/// A failed system call. Its kind is `not_found` for ENOENT, and otherwise `unavailable`. It says nothing
/// about whether a file's content is intact.
class IoError : public Error {
public:
    /// The message is "cannot ACTION PATH: " and the text of `error_number`, which is an errno value.
    IoError(std::string_view action, const std::filesystem::path& path, int error_number);

    [[nodiscard]] std::error_code code() const { return code_; }

private:
    std::error_code code_;
};

/// The part of stat() that changes whenever a file's content may have. The cache index stores these bytes.
struct FileStamp {
    uint64_t device, inode, bytes;
    int64_t modified_ns, changed_ns;

    bool operator==(const FileStamp&) const = default;
};

/// An open file, as an Env implements it. Callers use File (file.h), which documents these calls.
class FileHandle {
public:
    explicit FileHandle(std::filesystem::path path) : path_(std::move(path)) {}
    FileHandle(const FileHandle&) = delete;
    FileHandle& operator=(const FileHandle&) = delete;
    virtual ~FileHandle() = default;

    virtual size_t read(std::span<std::byte> out) = 0;
    [[nodiscard]] virtual size_t read_at(uint64_t offset, std::span<std::byte> out) const = 0;
    virtual void write(std::span<const std::byte> data) = 0;
    virtual void sync() = 0;
    [[nodiscard]] virtual FileStamp stamp() const = 0;
    [[nodiscard]] virtual int descriptor() const = 0;

    [[nodiscard]] const std::filesystem::path& path() const { return path_; }

private:
    std::filesystem::path path_;
};

/// A program to run as a child process, with limits. Its stderr is discarded.
struct ProcessSpec {
    std::filesystem::path program;
    std::vector<std::string> arguments;
    std::string_view input;  ///< Its stdin, which is seekable and never written to a disk.
    std::chrono::milliseconds timeout{};
    size_t max_output_bytes = 0;
    uint64_t max_memory_bytes = 0;  ///< Its address space.
};

struct ProcessResult {
    enum class Status : uint8_t { succeeded, failed, timed_out, output_too_long };

    Status status = Status::failed;
    std::string output;  ///< Its stdout.
};

/// The interface to the operating system: files, clocks, child processes and the machine's size. Tests
/// replace all of it with a simulated disk, or single calls through EnvWrapper (env_wrapper.h).
///
/// Any thread may call. A failure throws IoError, or an `unavailable` Error in make_directory(). An Env must
/// outlive every object that uses it.
class Env {
public:
    using Path = std::filesystem::path;
    enum class Access : uint8_t { write, execute };

    /// The real operating system.
    static Env& system();

    Env() = default;
    Env(const Env&) = delete;
    Env& operator=(const Env&) = delete;
    virtual ~Env() = default;

    // Files

    /// Opens a file for reading.
    virtual std::unique_ptr<FileHandle> open(const Path& path) = 0;

    /// Opens a file for writing, and truncates it. A new file is readable only by its owner.
    virtual std::unique_ptr<FileHandle> create(const Path& path) = 0;

    /// Returns nothing only if the file or folder does not exist. Any other failure throws.
    virtual std::optional<FileStamp> stat(const Path& path) = 0;

    /// Whether this process has the permission. False if `path` does not exist.
    virtual bool can_access(const Path& path, Access access) = 0;

    /// Atomically replaces any file at `to`.
    virtual void rename(const Path& from, const Path& to) = 0;

    /// Removes a file, or a folder with its content. It is no error if there is none.
    virtual void remove(const Path& path) = 0;

    /// The paths of a folder's entries, in no particular order. Empty if the folder does not exist.
    virtual std::vector<Path> list(const Path& folder) = 0;

    /// Creates `folder`, accessible only to its owner, and any missing parents. It may exist already.
    virtual void make_directory(const Path& folder) = 0;

    /// Makes the folder's entries durable, if its file system supports that. Never throws.
    virtual void sync_directory(const Path& folder) = 0;

    /// The bytes that can still be written to the file system of `path`.
    virtual uint64_t free_bytes(const Path& path) = 0;

    /// Called before SQLite opens `path`. Returns the name of the SQLite VFS that reaches this Env's files,
    /// or null for SQLite's default. SQLite does its I/O and locking through that VFS, not the calls above.
    virtual const char* prepare_database(const Path& path) = 0;

    // Clocks

    virtual std::chrono::steady_clock::time_point now() = 0;
    virtual std::chrono::system_clock::time_point wall_time() = 0;

    // Processes

    /// Runs a child process to its end, or kills it at a limit. Throws only if it cannot be run.
    virtual ProcessResult run(const ProcessSpec& spec) = 0;

    // The machine

    /// Physical memory, or this process's cgroup limit if that is lower.
    virtual uint64_t memory_bytes() = 0;

    /// The physical cores that this process may use, within its CPU quota. At least one.
    virtual size_t usable_cores() = 0;

    /// Changes with every boot. Empty if the system does not provide it.
    virtual std::string boot_id() = 0;
};

}  // namespace reprise
