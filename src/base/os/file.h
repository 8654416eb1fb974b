#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <utility>

#include "base/os/env.h"

namespace reprise {

/// An open file. Every failure throws an IoError that names it, of kind `not_found` if it does not exist.
class File {
public:
    using Stamp = FileStamp;

    /// See Env::open.
    static File open(const std::filesystem::path& path, Env& env = Env::system()) {
        return File(env.open(path));
    }

    /// See Env::create.
    static File create(const std::filesystem::path& path, Env& env = Env::system()) {
        return File(env.create(path));
    }

    /// Reads from the current position. Returns less than `out.size()` only at the end of the file.
    size_t read(std::span<std::byte> out) { return handle_->read(out); }

    /// Like read(), but from `offset`, and leaves the position as it is. Any thread may call.
    [[nodiscard]] size_t read_at(uint64_t offset, std::span<std::byte> out) const {
        return handle_->read_at(offset, out);
    }

    void write(std::span<const std::byte> data) { handle_->write(data); }

    /// Returns when all that was written is durable.
    void sync() { handle_->sync(); }

    [[nodiscard]] Stamp stamp() const { return handle_->stamp(); }
    [[nodiscard]] const std::filesystem::path& path() const { return handle_->path(); }

    /// For mmap and the like. It is -1 if the file is simulated.
    [[nodiscard]] int descriptor() const { return handle_->descriptor(); }

private:
    explicit File(std::unique_ptr<FileHandle> handle) : handle_(std::move(handle)) {}

    std::unique_ptr<FileHandle> handle_;
};

/// Replaces `path` whole or not at all: calls `write`, which must create `temporary`, and renames that.
template <class Write>
void replace_file(const std::filesystem::path& path, const std::filesystem::path& temporary,
                  const Write& write, Env& env = Env::system()) {
    try {
        write();
        env.rename(temporary, path);
    } catch (...) {
        try {
            env.remove(temporary);
        } catch (const IoError&) {  // NOLINT(bugprone-empty-catch): the first failure is the one to report.
        }
        throw;
    }
}

/// See Env::make_directory.
inline void make_private_directory(const std::filesystem::path& path) {
    Env::system().make_directory(path);
}

/// See Env::sync_directory.
inline void sync_directory(const std::filesystem::path& path) {
    Env::system().sync_directory(path);
}

}  // namespace reprise
