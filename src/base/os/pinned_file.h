#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "base/error.h"
#include "base/key.h"
#include "base/os/file.h"

namespace reprise {

/// A pinned file no longer has the content that it was loaded with, or may have changed during a read.
class FileChanged : public Error {
public:
    explicit FileChanged(const std::string& message) : Error(ErrorKind::unavailable, message) {}
};

/// Stores file digests between runs, so that a model is hashed only the first time that it is loaded.
struct DigestCache {
    std::function<std::optional<Key>(const File::Stamp&)> find = [](const File::Stamp&) {
        return std::optional<Key>();
    };
    std::function<void(const File::Stamp&, const Key&)> remember = [](const File::Stamp&, const Key&) {};
};

/// A file that cached state depends on, such as a model. It is held open, so deleting or replacing its path
/// does not affect it. Another program can still write to it, so readers call verify() before and after
/// reading. Any thread may call.
class PinnedFile {
public:
    /// Throws as File::open does.
    explicit PinnedFile(const std::filesystem::path& path, DigestCache digests = {});
    PinnedFile(const PinnedFile&) = delete;
    PinnedFile& operator=(const PinnedFile&) = delete;
    ~PinnedFile();

    [[nodiscard]] const File& file() const { return file_; }

    /// The name that it was opened by, for messages.
    [[nodiscard]] const std::filesystem::path& path() const { return file_.path(); }

    /// A path under /proc/self/fd, for libraries such as llama.cpp that open files by name.
    [[nodiscard]] const std::string& alias() const { return alias_; }

    /// Replaces alias() with path() in such a library's error message.
    [[nodiscard]] std::string unalias(std::string message) const;

    /// The SHA-256 of the content that it had when it was pinned. The first call computes it, and throws
    /// FileChanged if the file has changed by then.
    Key digest();

    /// Throws FileChanged unless the file has the bytes that it had when it was pinned. Two calls return the
    /// same number only if it also had them all the time between.
    ///
    /// It costs one fstat, unless the file's size or times have changed. Then the file is hashed again, or,
    /// if digest() was never called, counts as changed.
    uint64_t verify();

    /// Computes the digest and watches for writes with inotify, so that a touch, chmod, rename or deletion no
    /// longer changes the result of verify(). For readers that cannot simply retry.
    void watch_writes();

    /// Pins the current content. Call it only when nothing that was read from the file is still in use.
    void repin();

private:
    struct Observation {
        File::Stamp stamp;
        bool is_stable;  ///< If so, any later change will alter the stamp.
    };

    [[nodiscard]] Observation wait_until_stable() const;
    [[nodiscard]] std::optional<Key> digest_at(const Observation& observed) const;
    void refresh();
    [[nodiscard]] bool may_have_been_written() const;

    File file_;
    std::string alias_;
    DigestCache digests_;

    std::mutex mutex_;
    Observation accepted_;                 ///< The last stamp with the pinned content.
    std::optional<File::Stamp> rejected_;  ///< The last stamp with other content.
    std::optional<Key> digest_;
    uint64_t change_count_ = 0;
    int watch_ = -1;  ///< An inotify descriptor.
};

/// The files that one model is loaded from, with its draft, adapters and projector. Each path is opened
/// once, so loading it all again gives the same model. One thread at a time may call.
class PinnedFiles {
public:
    explicit PinnedFiles(DigestCache digests = {}) : digests_(std::move(digests)) {}

    /// The result lasts as long as this.
    PinnedFile& pin(const std::filesystem::path& path);

    /// Pins the file whose path is the real path of `file` plus `suffix`. Null if there is none. The first
    /// result for `file` is remembered, so that a reload gets the same one.
    PinnedFile* pin_beside(const PinnedFile& file, const std::string& suffix);

    // These call the matching method of every PinnedFile.
    void take_digests();
    uint64_t verify();
    void repin();

    /// Calls `load`, which may pin more files. Throws FileChanged, in place of whatever `load` threw, if any
    /// of them may have changed meanwhile.
    void read(const std::function<void()>& load);

private:
    DigestCache digests_;
    std::map<std::filesystem::path, PinnedFile> files_;
    std::map<const PinnedFile*, PinnedFile*> beside_;
};

}  // namespace reprise
