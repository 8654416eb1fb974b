#include "cache/disk/folder.h"

#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <vector>

#include "base/hex.h"
#include "base/log.h"
#include "base/os/machine.h"

namespace reprise::store {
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

void Folder::use(const std::function<void(Index&)>& work) {
    try {
        work(open());
        return;
    } catch (const Index::Outdated&) {
        log::info("the cache starts again empty, as an earlier Reprise wrote it");
    } catch (const sqlite::Failure& failure) {
        if (!is_ruined(failure)) throw;
        log::warning("the cache starts again empty, as its index is damaged: {}", failure.what());
        has_discarded_ = true;
    }
    discard_index();
    work(open());
}

bool Folder::attempt(const std::function<void(Index&)>& work) noexcept {
    try {
        use(work);
        return true;
    } catch (const std::exception& error) {
        report(error);
        return false;
    }
}

void Folder::use_to_remove(const std::function<void(Index&)>& work) {
    try {
        use(work);
    } catch (const sqlite::Failure& failure) {
        if (failure.cause() != sqlite::Failure::Cause::full) throw;
        use([&](Index& index) {
            index.keep_journal_in_memory();
            work(index);
        });
        index_.reset();
    }
}

bool Folder::may_hold_state() const {
    return exists() || inode_of(path_ / kRecords) != 0;
}

bool Folder::exists() const {
    return inode_of(path_ / kIndex) != 0;
}

Index& Folder::open() {
    const fs::path file = path_ / kIndex;
    if (index_ && inode_of(file) == index_inode_) {
        index_->refresh();
        return *index_;
    }
    index_.reset();
    make_private_directory(path_.parent_path());
    make_private_directory(path_);
    index_inode_ = inode_of(file);
    Index& index = index_.emplace(file, patience_);
    index_inode_ = inode_of(file);
    if (index.is_new() && fs::exists(path_ / kRecords)) sweep(index);
    return index;
}

/// Our statements fit our tables, and a file that may be written is read-only just if its header says so.
/// One that cannot be replaced is left alone.
bool Folder::is_ruined(const sqlite::Failure& failure) const {
    using enum sqlite::Failure::Cause;
    return failure.cause() != circumstance && failure.cause() != full && ::access(path_.c_str(), W_OK) == 0;
}

void Folder::discard_index() noexcept {
    // Another thread or process may have replaced it already.
    const bool is_current = inode_of(path_ / kIndex) == index_inode_;
    index_.reset();
    if (!is_current) return;
    std::error_code ignored;
    for (const char* suffix : {"-wal", "-shm", "-journal", ""})
        fs::remove((path_ / kIndex).concat(suffix), ignored);
}

fs::path Folder::file_of(const Label& label) const {
    return path_ / kRecords / to_hex(label.entry());
}

std::optional<RecordView> Folder::load(const Row& row, std::vector<std::byte>& buffer) const try {
    File file = File::open(file_of(row.label));
    if (file.stamp().bytes != record_bytes(row.label, row.payload_bytes)) return std::nullopt;
    buffer.resize(file.stamp().bytes);
    std::optional<RecordView> record = parse_record(std::span(buffer).first(file.read(buffer)));
    return record && record->label == row.label ? record : std::nullopt;
} catch (const Error&) {
    return std::nullopt;
}

void Folder::write(const Label& label, std::span<const std::span<const std::byte>> payload) const {
    try {
        make_private_directory(path_ / kRecords);
        write_record(path_ / kTemporary, label, payload);
        fs::rename(path_ / kTemporary, file_of(label));
    } catch (...) {
        erase_unfinished();
        throw;
    }
}

void Folder::erase(Index& index, const Row& row, size_t remembered) const {
    fs::remove_all(file_of(row.label));
    index.remove(row, remembered);
}

void Folder::erase_unfinished() const {
    std::error_code ignored;
    fs::remove_all(path_ / kTemporary, ignored);
}

uint64_t Folder::sweep(Index& index) const {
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

DigestMemo digest_memo(const fs::path& folder) {
    const auto find = [folder](const File::Stamp& stamp) {
        std::optional<Key> known;
        Folder(folder).attempt([&](Index& index) { known = index.find_digest(stamp); });
        return known;
    };
    const auto remember = [folder](const File::Stamp& stamp, const Key& digest) {
        Folder(folder).attempt([&](Index& index) { index.remember_digest(stamp, digest); });
    };
    return {.find = find, .remember = remember};
}

}  // namespace reprise::store
