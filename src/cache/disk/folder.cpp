#include "cache/disk/folder.h"

#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <vector>

#include "base/log.h"
#include "base/os/machine.h"
#include "base/strings.h"

namespace reprise::disk {
namespace {

namespace fs = std::filesystem;

constexpr const char* kIndex = "index.db";
constexpr const char* kRecords = "records";
constexpr const char* kTemporary = "incoming";

/// Zero if the file is absent. Opening it instead would drop SQLite's locks on it.
uint64_t inode_of(const fs::path& path) {
    struct stat status{};
    return ::stat(path.c_str(), &status) == 0 ? status.st_ino : 0;
}

void report(const std::exception& error) {
    static std::atomic_flag reported;
    if (reported.test_and_set()) {
        log::debug("disk cache: {}", error.what());
    } else {
        log::warning("the disk cache is failing, so text may have to be read again: {}", error.what());
    }
}

}  // namespace

void CacheFolder::use(const std::function<void(Index&)>& work) {
    try {
        work(open());
        return;
    } catch (const Index::Outdated&) {
        log::info("the cache starts again empty, as an earlier Reprise wrote it");
    } catch (const sqlite::DatabaseError& failure) {
        if (!is_ruined(failure)) throw;
        log::warning("the cache starts again empty, as its index is damaged: {}", failure.what());
        has_discarded_ = true;
    }
    discard_index();
    work(open());
}

bool CacheFolder::attempt(const std::function<void(Index&)>& work) noexcept {
    try {
        use(work);
        return true;
    } catch (const std::exception& error) {
        report(error);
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
    return exists() || inode_of(path_ / kRecords) != 0;
}

bool CacheFolder::exists() const {
    return inode_of(path_ / kIndex) != 0;
}

Index& CacheFolder::open() {
    const fs::path file = path_ / kIndex;
    if (index_ && inode_of(file) == index_inode_) {
        index_->refresh();
        return *index_;
    }
    index_.reset();
    make_private_directory(path_.parent_path());
    make_private_directory(path_);
    index_inode_ = inode_of(file);
    Index& index = index_.emplace(file, timeout_);
    index_inode_ = inode_of(file);
    if (index.is_new() && fs::exists(path_ / kRecords)) sweep(index);
    return index;
}

/// Our statements fit our tables, and a file that may be written is read-only just if its header says so.
/// One that cannot be replaced is left alone.
bool CacheFolder::is_ruined(const sqlite::DatabaseError& failure) const {
    using enum sqlite::DatabaseError::Cause;
    return failure.cause() != circumstance && failure.cause() != full && ::access(path_.c_str(), W_OK) == 0;
}

void CacheFolder::discard_index() noexcept {
    // Another thread or process may have replaced it already.
    const bool is_current = inode_of(path_ / kIndex) == index_inode_;
    index_.reset();
    if (!is_current) return;
    std::error_code ignored;
    for (const char* suffix : {"-wal", "-shm", "-journal", ""})
        fs::remove((path_ / kIndex).concat(suffix), ignored);
}

fs::path CacheFolder::file_of(const RecordHeader& header) const {
    return path_ / kRecords / to_hex(header.entry());
}

std::optional<RecordView> CacheFolder::load(const IndexRow& row, std::vector<std::byte>& buffer) const try {
    File file = File::open(file_of(row.header));
    if (file.stamp().bytes != record_bytes(row.header, row.payload_bytes)) return std::nullopt;
    buffer.resize(file.stamp().bytes);
    std::optional<RecordView> record = parse_record(std::span(buffer).first(file.read(buffer)));
    return record && record->header == row.header ? record : std::nullopt;
} catch (const Error&) {
    return std::nullopt;
}

void CacheFolder::write(const RecordHeader& header,
                        std::span<const std::span<const std::byte>> payload) const {
    try {
        make_private_directory(path_ / kRecords);
        write_record(path_ / kTemporary, header, payload);
        fs::rename(path_ / kTemporary, file_of(header));
    } catch (...) {
        erase_unfinished();
        throw;
    }
}

void CacheFolder::erase(Index& index, const IndexRow& row, size_t remembered) const {
    fs::remove_all(file_of(row.header));
    index.remove(row, remembered);
}

void CacheFolder::erase_unfinished() const {
    std::error_code ignored;
    fs::remove_all(path_ / kTemporary, ignored);
}

uint64_t CacheFolder::sweep(Index& index) const {
    uint64_t strays = 0;
    std::error_code absent;
    for (const fs::directory_entry& file : fs::directory_iterator(path_ / kRecords, absent)) {
        const std::optional<Key> entry = from_hex<Key>(file.path().filename().native());
        if (entry && index.find(*entry)) continue;
        std::error_code ignored;
        fs::remove_all(file.path(), ignored);
        ++strays;
    }
    return strays;
}

DigestCache digest_cache(const fs::path& folder) {
    const auto find = [folder](const File::Stamp& stamp) {
        std::optional<Key> known;
        CacheFolder(folder).attempt([&](Index& index) { known = index.find_digest(stamp); });
        return known;
    };
    const auto remember = [folder](const File::Stamp& stamp, const Key& digest) {
        CacheFolder(folder).attempt([&](Index& index) { index.remember_digest(stamp, digest); });
    };
    return {.find = find, .remember = remember};
}

}  // namespace reprise::disk
