#include "cache/disk/weight_folder.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <thread>
#include <utility>

#include "base/log.h"
#include "base/os/file_control.h"
#include "base/os/machine.h"
#include "base/os/mapped_file.h"
#include "base/os/pinned_file.h"
#include "base/strings.h"
#include "cache/disk/checksum.h"

namespace reprise::disk {
namespace {

namespace fs = std::filesystem;

constexpr const char* kIncomingWeights = "incoming";
constexpr const char* kNoteExtension = ".used";

constexpr uint64_t kMaxDefaultBudget = 131072 * kMiB;

/// A new file leaves as much space free as it takes, up to this.
constexpr uint64_t kMaxSpareBytes = 2048 * kMiB;

/// How long to wait for a writer that makes no progress, as when its user has suspended it.
constexpr std::chrono::seconds kWriterTimeout{20};

/// A file ends with the checksum of its key and content, so it is also wrong under another's name.
bool matches_checksum(const FileCache::Entry& entry) {
    if (entry.stamp.bytes <= sizeof(Checksum::Value)) return false;
    // Not read(): this way the file enters the page cache as huge pages, which its user then maps.
    MappedFile mapping(entry.stamp.bytes);
    mapping.map(entry.file, MappedFile::Pages::huge);
    Checksum checksum;
    checksum.add(entry.key);
    checksum.add(mapping.bytes().first(entry.stamp.bytes - sizeof(Checksum::Value)));
    return std::ranges::equal(checksum.value(), mapping.bytes().last(sizeof(Checksum::Value))) &&
           !mapping.has_faulted();
}

bool is_in_use(const fs::path& file, Env& env) try {
    return !try_lock(File::open(file, env), LockKind::exclusive);
} catch (const IoError&) {
    return false;
}

}  // namespace

WeightFolder::WeightFolder(const fs::path& store, std::optional<uint64_t> budget, Env& env)
    : path_(store / "weights"), budget_(budget), env_(env) {}

std::optional<FileCache::Entry> WeightFolder::open(const Key& key, uint64_t bytes, const Producer& produce) {
    const uint64_t file_bytes = bytes + sizeof(Checksum::Value);
    const bool is_allowed = file_bytes <= budget_.value_or(file_bytes);
    std::optional<Entry> found = is_allowed ? find(key, file_bytes) : std::nullopt;
    tidy();
    if (found) return found;
    if (!is_allowed) {
        log::info("the packed weights take {} MiB, which is more than --cache-weights", file_bytes / kMiB);
        return std::nullopt;
    }
    try {
        env_.make_directory(path_.parent_path());
        env_.make_directory(path_);
        const File held = lock();
        if (std::optional<Entry> just_written = find(key, file_bytes)) return just_written;
        remove_leftovers();
        make_room(file_bytes);
        store(key, file_bytes, produce);
        return find(key, file_bytes);
    } catch (const FileChanged&) {
        throw;
    } catch (const Error& failure) {
        log::info("the packed weights are not kept on disk: {}", failure.what());
        return std::nullopt;
    }
}

bool WeightFolder::recheck(Entry& entry) try {
    entry.stamp = entry.file.stamp();
    return matches_checksum(entry);
} catch (const IoError& failure) {
    log::debug("packed weights: {}", failure.what());
    return false;
}

void WeightFolder::discard(const Entry& entry) try {
    // Another process may have replaced it already.
    if (env_.stat(file_of(entry.key)).value_or(FileStamp()).inode == entry.stamp.inode) remove(entry.key);
} catch (const IoError& failure) {
    log::debug("packed weights: {}", failure.what());
}

WeightUsage WeightFolder::usage() const {
    WeightUsage usage{.bytes = env_.stat(path_ / kIncomingWeights).value_or(FileStamp()).bytes};
    for (const Listed& file : list()) {
        usage.bytes += file.bytes;
        ++usage.files;
    }
    return usage;
}

uint64_t WeightFolder::bytes_of(const Key& key) const {
    return env_.stat(file_of(key)).value_or(FileStamp()).bytes;
}

bool WeightFolder::is_mapped(const Key& key) const {
    return is_in_use(file_of(key), env_);
}

uint64_t WeightFolder::verify() {
    uint64_t damaged = 0;
    for (const Listed& file : list()) {
        try {
            Entry entry{.key = file.key, .file = File::open(file_of(file.key), env_)};
            if (recheck(entry)) continue;
            remove(file.key);
            ++damaged;
        } catch (const IoError& failure) {
            if (failure.kind() != ErrorKind::not_found) throw;
        }
    }
    return damaged;
}

void WeightFolder::clear() {
    for (const Listed& file : list()) remove(file.key);
    tidy();
}

bool WeightFolder::give_way(uint64_t bytes) try {
    const auto device = [&](const fs::path& path) { return env_.stat(path).value_or(FileStamp()).device; };
    return device(path_) == device(path_.parent_path()) && evict(bytes);
} catch (const IoError& failure) {
    log::debug("packed weights: {}", failure.what());
    return false;
}

/// Removes files that are not in use until `bytes` are freed or none is left. Returns whether it removed any.
bool WeightFolder::evict(uint64_t bytes) {
    uint64_t freed = 0;
    for (const Listed& file : list()) {
        if (freed >= bytes) break;
        if (is_in_use(file_of(file.key), env_)) continue;
        log::debug("evicting {}", file_of(file.key).string());
        remove(file.key);
        freed += file.bytes;
    }
    return freed > 0;
}

fs::path WeightFolder::file_of(const Key& key) const {
    return path_ / to_hex(key);
}

fs::path WeightFolder::note_of(const Key& key) const {
    return file_of(key).concat(kNoteExtension);
}

/// Least recently used first.
std::vector<WeightFolder::Listed> WeightFolder::list() const {
    std::vector<Listed> files;
    for (const fs::path& path : env_.list(path_)) {
        const std::optional<Key> key = from_hex<Key>(path.filename().native());
        const std::optional<FileStamp> stamp = env_.stat(path);
        if (!key || !stamp) continue;
        files.push_back({.key = *key,
                         .bytes = stamp->bytes,
                         .used_ns = env_.stat(note_of(*key)).value_or(*stamp).modified_ns});
    }
    std::ranges::sort(files, {}, &Listed::used_ns);
    return files;
}

/// A note says that its file was right when it had this stamp, which saves reading all of it at each launch.
/// It holds only until the next boot, when the file has to be read from the disk anyway.
std::string WeightFolder::note_for(const FileStamp& stamp) const {
    return fmt::format("{} {}\n", to_hex(std::as_bytes(std::span(&stamp, 1))), env_.boot_id());
}

std::optional<FileCache::Entry> WeightFolder::find(const Key& key, uint64_t file_bytes) try {
    Entry entry{.key = key, .file = File::open(file_of(key), env_)};
    try_lock(entry.file, LockKind::shared);  // If this fails, the file merely risks eviction.
    entry.stamp = entry.file.stamp();
    if (entry.stamp.bytes == file_bytes) {
        if (renew_note(entry)) return entry;
        log::debug("checking {}", entry.file.path().string());
        if (matches_checksum(entry)) {
            write_note(key, entry.stamp);
            return entry;
        }
    }
    log::warning("{} is damaged, so the weights are packed again", entry.file.path().string());
    discard(entry);
    return std::nullopt;
} catch (const IoError& failure) {
    log::debug("packed weights: {}", failure.what());
    return std::nullopt;
}

/// Whether the note vouches for the file. If so, its time becomes that of the file's last use.
bool WeightFolder::renew_note(const Entry& entry) const try {
    const std::string wanted = note_for(entry.stamp);
    std::string text(wanted.size(), '\0');
    File note = File::open(note_of(entry.key), env_);
    note.read(std::as_writable_bytes(std::span(text)));
    if (text != wanted || env_.boot_id().empty()) return false;
    touch(note);
    return true;
} catch (const IoError&) {
    return false;
}

void WeightFolder::write_note(const Key& key, const FileStamp& stamp) const try {
    const std::string text = note_for(stamp);
    File::create(note_of(key), env_).write(std::as_bytes(std::span(text)));
} catch (const IoError& failure) {
    log::debug("packed weights: {}", failure.what());
}

/// One process writes at a time. The others wait, as it is often writing the file that they want.
File WeightFolder::lock() const {
    File folder = File::open(path_, env_);
    if (try_lock(folder, LockKind::exclusive)) return folder;
    log::info("waiting for another process, which is packing weights into {}", path_.string());
    std::optional<FileStamp> progress;
    for (auto deadline = env_.now() + kWriterTimeout; !try_lock(folder, LockKind::exclusive);) {
        if (env_.now() > deadline) throw IoError("lock", path_, EBUSY);
        std::this_thread::sleep_for(std::chrono::milliseconds(20));
        const std::optional<FileStamp> now = env_.stat(path_ / kIncomingWeights);
        if (std::exchange(progress, now) != now) deadline = env_.now() + kWriterTimeout;
    }
    return folder;
}

/// Cleans up after a killed writer, and follows a budget that was lowered. A writer does both itself.
void WeightFolder::tidy() try {
    const File folder = File::open(path_, env_);
    if (!try_lock(folder, LockKind::exclusive)) return;
    remove_leftovers();
    if (const uint64_t held = usage().bytes; held > budget_.value_or(held)) evict(held - budget_.value_or(0));
} catch (const IoError& failure) {
    log::debug("packed weights: {}", failure.what());
}

/// Only under the folder's lock.
void WeightFolder::remove_leftovers() const {
    env_.remove(path_ / kIncomingWeights);
    for (const fs::path& path : env_.list(path_)) {
        if (path.extension() == kNoteExtension && !env_.stat(path_ / path.stem())) env_.remove(path);
    }
}

/// Evicts nothing unless that makes enough room. Evicting a file that is in use would free no space.
void WeightFolder::make_room(uint64_t file_bytes) {
    uint64_t held = 0;
    uint64_t evictable = 0;
    for (const Listed& file : list()) {
        held += file.bytes;
        if (!is_in_use(file_of(file.key), env_)) evictable += file.bytes;
    }
    const uint64_t available = env_.free_bytes(path_);
    const uint64_t usual = std::min(kMaxDefaultBudget, (available + held) / 2);
    const uint64_t budget = budget_.value_or(std::max(usual, held - evictable + file_bytes));
    const auto excess = [](uint64_t wanted, uint64_t limit) { return wanted - std::min(wanted, limit); };
    const uint64_t over_budget = excess(held + file_bytes, budget);
    const uint64_t over_disk = excess(file_bytes + std::min(file_bytes, kMaxSpareBytes), available);
    if (std::max(over_budget, over_disk) > evictable) {
        throw Error(
            ErrorKind::unavailable,
            fmt::format("{} has no room for {} MiB more",
                        over_disk > evictable ? path_.string() : "--cache-weights", file_bytes / kMiB));
    }
    evict(std::max(over_budget, over_disk));
}

void WeightFolder::store(const Key& key, uint64_t file_bytes, const Producer& produce) const {
    log::info("packing the weights into {}, for later launches", file_of(key).string());
    File file = File::create(path_ / kIncomingWeights, env_);
    FileStamp finished{};
    const auto write = [&] {
        preallocate(file, file_bytes);
        Checksum checksum;
        checksum.add(key);
        uint64_t written = 0;
        produce([&](std::span<const std::byte> piece) {
            checksum.add(piece);
            file.write(piece);
            write_behind(file, written += piece.size());
        });
        file.write(checksum.value());
        finished = file.stamp();
        // The note must not vouch for pages that fail to reach the disk.
        file.sync();
    };
    replace_file(file_of(key), file.path(), write, env_);
    // Renaming changes the stamp, but only another writer changes this part of it.
    if (const FileStamp stamp = file.stamp(); stamp.modified_ns == finished.modified_ns)
        write_note(key, stamp);
}

void WeightFolder::remove(const Key& key) const {
    env_.remove(file_of(key));
    env_.remove(note_of(key));
}

}  // namespace reprise::disk
