#include "cache/disk/folder.h"

#include <array>
#include <atomic>
#include <cerrno>
#include <vector>

#include "base/log.h"
#include "base/os/file_control.h"
#include "base/strings.h"

namespace reprise::disk {
namespace {

namespace fs = std::filesystem;

constexpr const char* kIndex = "index.db";
constexpr const char* kRecords = "records";
constexpr const char* kTemporary = "incoming";

void log_failure(const std::exception& error) {
    static std::atomic_flag has_warned;
    if (has_warned.test_and_set()) {
        log::debug("disk cache: {}", error.what());
    } else {
        log::warning("the disk cache is failing, so prompts may have to be computed again: {}", error.what());
    }
}

}  // namespace

// One failure does not prove damage, because SQLite reports a failed read of its journal as corruption.
void CacheFolder::use(const std::function<void(Index&)>& work) {
    for (bool is_retry = false;; is_retry = true) {
        try {
            work(open());
            return;
        } catch (const Index::Outdated&) {
            log::info("the cache starts again empty, as an earlier Reprise wrote it");
            break;
        } catch (const sqlite::DatabaseError& failure) {
            const bool is_suspect = suggests_damage(failure);
            index_.reset();  // A connection remembers its last errno, and whether it is read-only.
            if (!is_suspect) throw;
            if (!is_retry) continue;
            log::warning("the cache starts again empty, as its index is damaged: {}", failure.what());
            has_discarded_ = true;
            break;
        }
    }
    discard_index();
    work(open());
}

bool CacheFolder::attempt(const std::function<void(Index&)>& work) noexcept {
    try {
        use(work);
        return true;
    } catch (const std::exception& error) {
        log_failure(error);
        return false;
    }
}

void CacheFolder::use_to_remove(const std::function<void(Index&)>& work) {
    try {
        use(work);
    } catch (const sqlite::DatabaseError& failure) {
        if (failure.cause() != sqlite::DatabaseError::Cause::full) throw;
        use([&](Index& index) {
            index.keep_journal_in_memory();
            work(index);
        });
        index_.reset();
    }
}

bool CacheFolder::may_hold_state() const {
    return exists() || env_.stat(path_ / kRecords).has_value();
}

bool CacheFolder::exists() const {
    return env_.stat(path_ / kIndex).has_value();
}

// The locks are on the folder above, which outlasts a deletion of the cache. They end with their process.
std::optional<File> CacheFolder::announce(ModelId model) const try {
    env_.make_directory(path_.parent_path());
    File store = File::open(path_.parent_path(), env_);
    lock_offset(store, model);
    return store;
} catch (const Error& failure) {
    log::debug("disk cache: {}", failure.what());
    return std::nullopt;
}

bool CacheFolder::is_in_use(ModelId model) const try {
    return is_offset_locked(File::open(path_.parent_path(), env_), model);
} catch (const IoError&) {
    return true;
}

/// Zero if there is no index. It uses stat, because opening and closing the file would drop SQLite's locks.
uint64_t CacheFolder::index_inode() const {
    return env_.stat(path_ / kIndex).value_or(FileStamp()).inode;
}

Index& CacheFolder::open() {
    const uint64_t inode = index_inode();
    if (index_ && inode == opened_inode_) {
        index_->refresh();
        return *index_;
    }
    index_.reset();
    env_.make_directory(path_.parent_path());
    env_.make_directory(path_);
    opened_inode_ = inode;  // For discard_index(), in case opening throws.
    // An index that another user has left in our folder would otherwise disable the cache for good.
    if (inode != 0 && !env_.can_access(path_ / kIndex, Env::Access::write) &&
        env_.can_access(path_, Env::Access::write)) {
        log::warning("the cache starts again empty, as its index is not writable");
        discard_index();
    }
    Index& index = index_.emplace(path_ / kIndex, lock_timeout_, env_);
    opened_inode_ = index_inode();
    if (index.is_new()) sweep(index);
    return index;
}

/// False also if the folder is not writable, as the index then cannot be replaced.
bool CacheFolder::suggests_damage(const sqlite::DatabaseError& failure) const {
    using enum sqlite::DatabaseError::Cause;
    if (failure.cause() == io_error || failure.cause() == full) return false;
    // If it was opened for writing, the file has either been removed or has a damaged header.
    if (failure.cause() == read_only && index_ && index_->opened_read_only()) return false;
    return env_.can_access(path_, Env::Access::write) || !env_.stat(path_);
}

void CacheFolder::discard_index() {
    // Another thread or process may have replaced it already.
    const bool is_current = index_inode() == opened_inode_;
    index_.reset();
    if (!is_current) return;
    for (const char* suffix : {"-wal", "-shm", "-journal", ""}) env_.remove((path_ / kIndex).concat(suffix));
}

fs::path CacheFolder::file_of(const RecordHeader& header) const {
    return path_ / kRecords / to_hex(header.entry());
}

bool CacheFolder::has_file(const RecordHeader& header) const {
    return env_.stat(file_of(header)).has_value();
}

ReadStatus CacheFolder::check_size(const IndexRow& row) const try {
    const std::optional<FileStamp> stamp = env_.stat(file_of(row.header));
    if (!stamp) return ReadStatus::missing;
    return stamp->bytes == record_bytes(row.header, row.payload_bytes) ? ReadStatus::ok : ReadStatus::damaged;
} catch (const IoError& failure) {
    return classify_read_failure(failure);
}

ReadStatus CacheFolder::read(const RecordHeader& header,
                             std::span<const std::span<std::byte>> payload) const {
    return read_record(file_of(header), header, payload, env_);
}

CacheFolder::Loaded CacheFolder::load(const IndexRow& row, std::vector<std::byte>& buffer) const try {
    File file = File::open(file_of(row.header), env_);
    const uint64_t bytes = file.stamp().bytes;
    if (bytes != record_bytes(row.header, row.payload_bytes)) return {.status = ReadStatus::damaged};
    buffer.resize(bytes);
    std::optional<RecordView> record = parse_record(std::span(buffer).first(file.read(buffer)));
    if (!record || record->header != row.header) return {.status = ReadStatus::damaged};
    return {.status = ReadStatus::ok, .record = std::move(record)};
} catch (const std::exception& failure) {
    return {.status = classify_read_failure(failure)};
}

void CacheFolder::write(const RecordHeader& header,
                        std::span<const std::span<const std::byte>> payload) const {
    try {
        env_.make_directory(path_ / kRecords);
        write_record(path_ / kTemporary, header, payload, env_);
        env_.rename(path_ / kTemporary, file_of(header));
    } catch (...) {
        erase_unfinished();
        throw;
    }
}

bool CacheFolder::is_healthy() const {
    bool has_read_back = false;
    try {
        std::array<std::byte, 1> probe{};
        File::create(path_ / kTemporary, env_).write(probe);
        has_read_back = File::open(path_ / kTemporary, env_).read(probe) == probe.size();
    } catch (const IoError& failure) {
        log::debug("disk cache: {}", failure.what());
    }
    erase_unfinished();
    return has_read_back;
}

void CacheFolder::erase(Index& index, const IndexRow& row, size_t remembered) const {
    // A read-only connection holds no write lock, and could not remove the row afterwards.
    if (index.opened_read_only()) throw IoError("write", path_ / kIndex, EACCES);
    erase_file(row.header);
    index.remove(row, remembered);
}

void CacheFolder::erase_file(const RecordHeader& header) const {
    env_.remove(file_of(header));
}

void CacheFolder::erase_unfinished() const try {
    env_.remove(path_ / kTemporary);
} catch (const IoError& failure) {
    log::debug("disk cache: {}", failure.what());
}

uint64_t CacheFolder::sweep(Index& index) const {
    uint64_t strays = 0;
    for (const fs::path& file : env_.list(path_ / kRecords)) {
        const std::optional<Key> entry = from_hex<Key>(file.filename().native());
        if (entry && index.find(*entry)) continue;
        env_.remove(file);
        ++strays;
    }
    return strays;
}

DigestCache digest_cache(const fs::path& folder, Env& env) {
    const auto find = [folder, &env](const File::Stamp& stamp) {
        std::optional<Key> known;
        CacheFolder(folder, env).attempt([&](Index& index) { known = index.find_digest(stamp); });
        return known;
    };
    const auto remember = [folder, &env](const File::Stamp& stamp, const Key& digest) {
        CacheFolder(folder, env).attempt([&](Index& index) { index.remember_digest(stamp, digest); });
    };
    return {.find = find, .remember = remember};
}

}  // namespace reprise::disk
