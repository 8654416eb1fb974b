#include "base/os/env.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <set>

#include "base/os/control_group.h"
#include "base/os/machine.h"
#include "base/os/process.h"

namespace reprise {
namespace {

namespace fs = std::filesystem;

bool means_absent(int error_number) {
    return error_number == ENOENT || error_number == ENOTDIR;
}

FileStamp stamp_of(const struct stat& status) {
    const auto nanoseconds = [](const timespec& time) { return time.tv_sec * 1'000'000'000 + time.tv_nsec; };
    return {.device = status.st_dev,
            .inode = status.st_ino,
            .bytes = static_cast<uint64_t>(status.st_size),
            .modified_ns = nanoseconds(status.st_mtim),
            .changed_ns = nanoseconds(status.st_ctim)};
}

class SystemFile final : public FileHandle {
public:
    SystemFile(const fs::path& file, int flags)
        : FileHandle(file), fd_(::open(file.c_str(), flags | O_CLOEXEC, S_IRUSR | S_IWUSR)) {
        if (fd_ < 0) fail("open");
    }
    ~SystemFile() override { ::close(fd_); }

    // Not pread, because the file may be a pipe.
    size_t read(std::span<std::byte> out) override {
        return fill(out, [&](size_t done) { return ::read(fd_, &out[done], out.size() - done); });
    }

    [[nodiscard]] size_t read_at(uint64_t offset, std::span<std::byte> out) const override {
        return fill(out, [&](size_t done) {
            return ::pread(fd_, &out[done], out.size() - done, static_cast<off_t>(offset + done));
        });
    }

    void write(std::span<const std::byte> data) override {
        while (!data.empty()) {
            const ssize_t count = ::write(fd_, data.data(), data.size());
            if (count < 0 && errno != EINTR) fail("write");
            if (count > 0) data = data.subspan(static_cast<size_t>(count));
        }
    }

    void sync() override {
        if (::fsync(fd_) != 0) fail("write");
    }

    [[nodiscard]] FileStamp stamp() const override {
        struct stat status{};
        if (::fstat(fd_, &status) != 0) fail("examine");
        return stamp_of(status);
    }

    [[nodiscard]] int descriptor() const override { return fd_; }

private:
    [[noreturn]] void fail(const char* action) const { throw IoError(action, path(), errno); }

    /// Calls `read_more(bytes done)` until `out` is full or the file ends.
    template <class ReadMore>
    [[nodiscard]] size_t fill(std::span<std::byte> out, const ReadMore& read_more) const {
        size_t done = 0;
        while (done < out.size()) {
            const ssize_t count = read_more(done);
            if (count == 0) break;
            if (count < 0 && errno != EINTR) fail("read");
            if (count > 0) done += static_cast<size_t>(count);
        }
        return done;
    }

    int fd_;
};

class SystemEnv final : public Env {
public:
    std::unique_ptr<FileHandle> open(const Path& path) override {
        return std::make_unique<SystemFile>(path, O_RDONLY);
    }

    std::unique_ptr<FileHandle> create(const Path& path) override {
        return std::make_unique<SystemFile>(path, O_WRONLY | O_CREAT | O_TRUNC);
    }

    std::optional<FileStamp> stat(const Path& path) override {
        struct stat status{};
        if (::stat(path.c_str(), &status) == 0) return stamp_of(status);
        if (means_absent(errno)) return std::nullopt;
        throw IoError("examine", path, errno);
    }

    bool can_access(const Path& path, Access access) override {
        return ::access(path.c_str(), access == Access::write ? W_OK : X_OK) == 0;
    }

    void rename(const Path& from, const Path& to) override {
        if (::rename(from.c_str(), to.c_str()) != 0) throw IoError("write", to, errno);
    }

    void remove(const Path& path) override {
        std::error_code error;
        fs::remove_all(path, error);
        if (error && !means_absent(error.value())) throw IoError("remove", path, error.value());
    }

    std::vector<Path> list(const Path& folder) override {
        std::vector<Path> paths;
        std::error_code error;
        for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
             entry.increment(error)) {
            paths.push_back(entry->path());
        }
        if (error && !means_absent(error.value())) throw IoError("list", folder, error.value());
        return paths;
    }

    void make_directory(const Path& folder) override {
        const Path last = folder.has_filename() ? folder : folder.parent_path();
        std::error_code ignored;  // If a parent cannot be created, mkdir reports why.
        fs::create_directories(last.parent_path(), ignored);
        if (::mkdir(last.c_str(), S_IRWXU) != 0 && errno != EEXIST) {
            // Not an IoError: ENOENT here must not read as "what you named does not exist".
            throw Error(ErrorKind::unavailable,
                        fmt::format("cannot make the folder {}: {}", folder.string(), errno_text()));
        }
    }

    void sync_directory(const Path& folder) override {
        const int fd = ::open(folder.empty() ? "." : folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd < 0) return;
        ::fsync(fd);
        ::close(fd);
    }

    uint64_t free_bytes(const Path& path) override {
        std::error_code error;
        const fs::space_info space = fs::space(path, error);
        if (error) throw IoError("examine", path, error.value());
        return space.available;
    }

    // SQLite would create a world-readable file, and its journals copy that mode. mknod is used because
    // opening and closing the file would drop the POSIX locks that this process holds on it.
    const char* prepare_database(const Path& path) override {
        ::mknod(path.c_str(), S_IFREG | S_IRUSR | S_IWUSR, 0);
        return nullptr;
    }

    std::chrono::steady_clock::time_point now() override { return std::chrono::steady_clock::now(); }
    std::chrono::system_clock::time_point wall_time() override { return std::chrono::system_clock::now(); }

    ProcessResult run(const ProcessSpec& spec) override { return run_child_process(spec); }

    uint64_t memory_bytes() override {
        const auto physical = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
        return std::min(physical, ControlGroup::read().memory_bytes.value_or(physical));
    }

    size_t usable_cores() override {
        cpu_set_t allowed{};
        sched_getaffinity(0, sizeof allowed, &allowed);
        std::set<std::string> cores;
        for (size_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
            if (!CPU_ISSET(cpu, &allowed)) continue;
            std::string siblings = std::to_string(cpu);
            std::ifstream(fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu)) >>
                siblings;
            cores.insert(siblings);
        }
        size_t count = cores.size();
        if (const auto quota = ControlGroup::read().cores)
            count = std::min(count, static_cast<size_t>(*quota));
        return std::max<size_t>(count, 1);
    }

    std::string boot_id() override {
        std::string id;
        std::ifstream("/proc/sys/kernel/random/boot_id") >> id;
        return id;
    }
};

}  // namespace

IoError::IoError(std::string_view action, const fs::path& path, int error_number)
    : Error(error_number == ENOENT ? ErrorKind::not_found : ErrorKind::unavailable,
            fmt::format("cannot {} {}: {}", action, path.string(),
                        std::generic_category().message(error_number))),
      code_(error_number, std::generic_category()) {}

Env& Env::system() {
    // Never destroyed, because other threads may still use it while the process exits.
    static Env* const env = new SystemEnv();
    return *env;
}

uint64_t memory_bytes() {
    return Env::system().memory_bytes();
}

size_t usable_cores() {
    return Env::system().usable_cores();
}

}  // namespace reprise
