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

/// A pinned file does not have the bytes that it was loaded with, or may not have had them during a read.
class FileChanged : public Error {
public:
    explicit FileChanged(const std::string& message) : Error(ErrorKind::unavailable, message) {}
};

/// Remembers digests between runs, so that only the first start with a model reads it all.
struct DigestCache {
    std::function<std::optional<Key>(const File::Stamp&)> find = [](const File::Stamp&) {
        return std::optional<Key>();
    };
    std::function<void(const File::Stamp&, const Key&)> remember = [](const File::Stamp&, const Key&) {};
};

/// A file that results are computed from, such as a model's. It is held open, so it stays the same file
/// when its name is deleted or given to another. Nothing can stop a program from writing to it, so whoever
/// reads it calls verify() before and after. Any thread may call.
class PinnedFile {
public:
    /// Throws as File::open does.
    explicit PinnedFile(const std::filesystem::path& path, DigestCache memo = {});
    PinnedFile(const PinnedFile&) = delete;
    PinnedFile& operator=(const PinnedFile&) = delete;
    ~PinnedFile();

    [[nodiscard]] const File& file() const { return file_; }

    /// The name that it was opened by, for messages.
    [[nodiscard]] const std::filesystem::path& path() const { return file_.path(); }

    /// A name that leads to this very file, for libraries that open files themselves.
    [[nodiscard]] const std::string& alias() const { return alias_; }

    /// Such a library's `message`, with path() in place of alias().
    [[nodiscard]] std::string unalias(std::string message) const;

    /// The SHA-256 of the bytes that it had when it was pinned. The first call takes it, and throws
    /// FileChanged if that is too late.
    Key digest();

    /// Throws FileChanged unless the file has the bytes that it had when it was pinned. Two calls return the
    /// same number only if it also had them all the time between.
    ///
    /// It costs one fstat, unless the file's size or times have changed. Then the file is hashed again, or,
    /// if digest() was never called, counts as changed.
    uint64_t verify();

    /// Takes the digest and has the system report writes, so that a touch, chmod, rename or deletion no
    /// longer changes verify()'s number. For readers that cannot simply read again.
    void watch_writes();

    /// Pins the bytes that it has now. Only while nothing that was read from it is kept.
    void repin();

private:
    struct Settled {
        File::Stamp stamp;
        bool is_at_rest;  ///< If so, any change from now on gives another stamp.
    };

    [[nodiscard]] Settled wait_for_rest() const;
    [[nodiscard]] std::optional<Key> digest_at(const Settled& settled) const;
    void refresh();
    [[nodiscard]] bool may_have_been_written() const;

    File file_;
    std::string alias_;
    DigestCache memo_;

    std::mutex mutex_;
    Settled accepted_;                     ///< The last stamp under which it had the right bytes.
    std::optional<File::Stamp> rejected_;  ///< The last under which it had others.
    std::optional<Key> digest_;
    uint64_t disturbances_ = 0;
    int watch_ = -1;  ///< An inotify descriptor.
};

/// The files that one model is loaded from, with its draft, adapters and projector. Each path is opened
/// once, so loading it all again gives the same model. One thread at a time may call.
class PinnedFiles {
public:
    explicit PinnedFiles(DigestCache memo = {}) : memo_(std::move(memo)) {}

    /// The result lasts as long as this.
    PinnedFile& pin(const std::filesystem::path& path);

    /// Pins the file that has the real path of `file` and then `suffix`. Null if there is none. The first
    /// call for `file` decides, so that a later load gets the same answer.
    PinnedFile* pin_beside(const PinnedFile& file, const std::string& suffix);

    // These do to every file what PinnedFile's do.
    void take_digests();
    uint64_t verify();
    void repin();

    /// Calls `load`, which may pin more files. Throws FileChanged, in place of whatever `load` threw, if any
    /// of them may have changed meanwhile.
    void read(const std::function<void()>& load);

private:
    DigestCache memo_;
    std::map<std::filesystem::path, PinnedFile> files_;
    std::map<const PinnedFile*, PinnedFile*> beside_;
};

}  // namespace reprise
