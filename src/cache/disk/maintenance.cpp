#include "cache/disk/maintenance.h"

#include <sys/stat.h>

#include <vector>

#include "base/log.h"
#include "cache/disk/folder.h"
#include "cache/disk/purge.h"

namespace reprise::disk {
namespace {

namespace fs = std::filesystem;

void count(DiskShare& share, const IndexRow& row) {
    share.bytes += row.charge();
    ++share.records;
}

void verify_record(const CacheFolder& folder, Index& index, const IndexRow& row,
                   std::vector<std::byte>& buffer, VerifyReport& findings) {
    if (!folder.load(row, buffer)) {
        // A server may be writing or evicting it, which it does only under this lock.
        sqlite::Transaction transaction = index.begin();
        if (!index.has(row)) return;
        if (!folder.load(row, buffer)) {
            ++(fs::exists(folder.file_of(row.header)) ? findings.damaged : findings.missing);
            folder.erase(index, row);
            index.begin_epoch();
            transaction.commit();
            return;
        }
    }
    count(findings.sound, row);
}

bool is_on_one_disk(const fs::path& a, const fs::path& b) {
    struct stat first{};
    struct stat second{};
    return ::stat(a.c_str(), &first) == 0 && ::stat(b.c_str(), &second) == 0 && first.st_dev == second.st_dev;
}

}  // namespace

DiskUsage usage(const fs::path& folder) {
    DiskUsage made;
    CacheFolder cache(folder);
    if (cache.exists()) cache.use([&](Index& index) { made.tenants = index.shares_by_tenant(); });
    for (const auto& [tenant, share] : made.tenants) {
        made.all.bytes += share.bytes;
        made.all.records += share.records;
    }
    return made;
}

VerifyReport verify(const fs::path& folder) {
    VerifyReport findings;
    if (!fs::exists(folder)) return findings;
    CacheFolder cache(folder);
    const bool has_lost_index = !cache.exists() && fs::exists(folder / "records");
    cache.use([&](Index& index) {
        findings = {};
        index.check_integrity();
        std::vector<std::byte> buffer;
        for (auto rows = index.rows_after(0); !rows.empty(); rows = index.rows_after(rows.back().id)) {
            for (const IndexRow& row : rows) verify_record(cache, index, row, buffer, findings);
        }
        findings.strays = cache.sweep(index);
    });
    findings.is_index_damaged = has_lost_index || cache.has_discarded();
    return findings;
}

DiskShare clear(const fs::path& folder, const std::optional<std::string>& tenant) {
    DiskShare gone;
    CacheFolder cache(folder);
    if (!cache.may_hold_state()) return gone;
    const std::optional<TenantTag> tag = tenant.transform(tag_of);
    cache.use_to_remove([&](Index& index) {
        for (int64_t after = 0;;) {
            sqlite::Transaction transaction = index.begin();
            const std::vector<IndexRow> rows = index.rows_after(after, tag);
            for (const IndexRow& row : rows) {
                cache.erase(index, row);
                count(gone, row);
            }
            if (rows.empty()) {
                cache.erase_unfinished();
                index.forget_evicted(tag);
                index.begin_epoch();
            }
            transaction.commit();
            if (rows.empty()) return;
            after = rows.back().id;
        }
    });
    return gone;
}

bool make_room_for(const fs::path& file, const fs::path& folder, uint64_t bytes) try {
    CacheFolder cache(folder);
    if (!cache.may_hold_state() || !is_on_one_disk(file.parent_path(), folder)) return false;
    uint64_t freed = 0;
    cache.use_to_remove([&](Index& index) {
        sqlite::Transaction transaction = index.begin();
        for (freed = 0; freed < bytes;) {
            const std::optional<IndexRow> victim = index.stalest(/*spared=*/0, /*documents_too=*/true);
            if (!victim) break;
            cache.erase(index, *victim);
            freed += victim->charge();
        }
        transaction.commit();
    });
    if (freed > 0) log::info("the disk is full, so cached state gives way to {}", file.string());
    return freed > 0;
} catch (const std::exception& failure) {
    log::debug("no room was made: {}", failure.what());
    return false;
}

void require_writable(const fs::path& folder) {
    CacheFolder cache(folder);
    if (cache.may_hold_state()) cache.use_to_remove([](Index& index) { index.begin().commit(); });
}

bool forget(const fs::path& folder, const Invalidation& invalidation) {
    bool is_news = true;
    CacheFolder cache(folder);
    if (cache.may_hold_state())
        cache.use_to_remove([&](Index& index) { is_news = purge(cache, index, invalidation); });
    return is_news;
}

}  // namespace reprise::disk
