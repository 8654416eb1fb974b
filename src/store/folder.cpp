#include "store/folder.h"

#include <sys/stat.h>

#include <atomic>
#include <vector>

#include "core/log.h"
#include "core/machine.h"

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

bool Folder::attempt(const std::function<void(Index&)>& work) noexcept {
    for (bool may_retry = true;; may_retry = false) {
        try {
            work(open());
            return true;
        } catch (const sqlite::Failure& failure) {
            if (failure.damaged() && may_retry) {
                log::warning("the cache starts again empty, as its index is damaged: {}", failure.what());
                discard_index();
                continue;
            }
            report(failure);
        } catch (const std::exception& error) {
            report(error);
        }
        return false;
    }
}

Index& Folder::open() {
    if (index_ && inode_of(path_ / kIndex) == index_inode_) return *index_;
    index_.reset();
    make_private_directory(path_.parent_path());
    make_private_directory(path_);
    Index& index = index_.emplace(path_ / kIndex);
    index_inode_ = inode_of(path_ / kIndex);
    // Records that no index knows would take room for ever.
    if (index.is_new() && fs::exists(path_ / kRecords)) fs::remove_all(path_ / kRecords);
    return index;
}

void Folder::discard_index() noexcept {
    // Another thread or process may have replaced it already.
    const bool is_current = !index_ || inode_of(path_ / kIndex) == index_inode_;
    index_.reset();
    if (!is_current) return;
    std::error_code ignored;
    for (const char* suffix : {"-wal", "-shm", ""}) fs::remove((path_ / kIndex).concat(suffix), ignored);
}

fs::path Folder::file_of(const Label& label) const {
    return path_ / kRecords / to_hex(label.key());
}

void Folder::write(const Label& label, std::span<const std::span<const std::byte>> payload) const {
    try {
        make_private_directory(path_ / kRecords);
        write_record(path_ / kTemporary, label, payload);
        fs::rename(path_ / kTemporary, file_of(label));
    } catch (...) {
        std::error_code ignored;
        fs::remove(path_ / kTemporary, ignored);
        throw;
    }
}

void Folder::erase(const Label& label) const {
    fs::remove(file_of(label));
}

Key Folder::digest(const fs::path& file) {
    const File::Stamp stamp = File::open(file).stamp();
    std::optional<Key> known;
    attempt([&](Index& index) { known = index.find_digest(stamp); });
    if (known) return *known;
    const Key key = digest_of(file);
    attempt([&](Index& index) { index.remember_digest(stamp, key); });
    return key;
}

Key digest_of(const fs::path& file) {
    log::info("hashing {}, to tell its state from other models'", file.string());
    File source = File::open(file);
    Hasher hasher;
    std::vector<std::byte> buffer(kMiB);
    while (const size_t count = source.read(buffer)) hasher.bytes(std::span(buffer).first(count));
    return hasher.finish();
}

}  // namespace reprise::store
