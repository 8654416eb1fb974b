#include "cache/disk/maintenance.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <vector>

#include "base/log.h"
#include "cache/disk/evictor.h"
#include "cache/disk/folder.h"
#include "cache/disk/purge.h"

namespace reprise::disk {
namespace {

namespace fs = std::filesystem;

void count(DiskShare& share, const IndexRow& row) {
    share.bytes += row.charge();
    ++share.records;
}

/// Removes the record if it is missing or damaged. Returns nothing if a server has evicted it meanwhile.
std::optional<ReadStatus> verify_record(const CacheFolder& folder, Index& index, const IndexRow& row,
                                        std::vector<std::byte>& buffer) {
    if (folder.load(row, buffer).status == ReadStatus::ok) return ReadStatus::ok;
    // A server may be writing or evicting it, which it does only under this lock.
    sqlite::Transaction transaction = index.begin();
    if (!index.has(row)) return std::nullopt;
    const ReadStatus status = folder.load(row, buffer).status;
    if (status == ReadStatus::missing || status == ReadStatus::damaged) {
        folder.erase(index, row);
        index.begin_epoch();
        transaction.commit();
    }
    return status;
}

/// Returns the number of records that met an I/O error.
uint64_t verify_records(const CacheFolder& folder, Index& index, VerifyReport& report) {
    uint64_t unreadable = 0;
    std::vector<std::byte> buffer;
    for (auto rows = index.rows_after(0); !rows.empty(); rows = index.rows_after(rows.back().id)) {
        for (const IndexRow& row : rows) {
            const std::optional<ReadStatus> status = verify_record(folder, index, row, buffer);
            if (status == ReadStatus::ok) count(report.sound, row);
            if (status == ReadStatus::missing) ++report.missing;
            if (status == ReadStatus::damaged) ++report.damaged;
            if (status == ReadStatus::io_error) ++unreadable;
        }
    }
    return unreadable;
}

/// Removes the rows that `page_after` gives, in a transaction for each page, and calls `finish` in the last.
void erase_pages(
    const CacheFolder& cache, Index& index, DiskShare& removed,
    const std::function<std::vector<IndexRow>(int64_t after)>& page_after,
    const std::function<void()>& finish = [] {}) {
    for (int64_t after = 0;;) {
        sqlite::Transaction transaction = index.begin();
        const std::vector<IndexRow> rows = page_after(after);
        for (const IndexRow& row : rows) {
            cache.erase(index, row);
            count(removed, row);
        }
        if (rows.empty()) {
            cache.erase_unfinished();
            finish();
            index.begin_epoch();
        }
        transaction.commit();
        if (rows.empty()) return;
        after = rows.back().id;
    }
}

bool is_on_one_disk(const fs::path& a, const fs::path& b, Env& env) {
    const std::optional<FileStamp> first = env.stat(a);
    const std::optional<FileStamp> second = env.stat(b);
    return first && second && first->device == second->device;
}

}  // namespace

DiskUsage usage(const fs::path& folder, Env& env) {
    DiskUsage total;
    CacheFolder cache(folder, env);
    if (cache.exists()) cache.use([&](Index& index) { total.tenants = index.shares_by_tenant(); });
    for (const auto& [tenant, share] : total.tenants) {
        total.all.bytes += share.bytes;
        total.all.records += share.records;
    }
    return total;
}

std::map<ModelId, uint64_t> bytes_by_model(const fs::path& folder, const std::optional<std::string>& tenant,
                                           Env& env) {
    std::map<ModelId, uint64_t> bytes;
    CacheFolder cache(folder, env);
    if (cache.exists())
        cache.use([&](Index& index) { bytes = index.bytes_by_model(tenant.transform(tag_of)); });
    return bytes;
}

VerifyReport verify(const fs::path& folder, Env& env) {
    VerifyReport report;
    if (!env.stat(folder)) return report;
    CacheFolder cache(folder, env);
    const bool has_lost_index = !cache.exists() && cache.may_hold_state();
    uint64_t unreadable = 0;
    cache.use([&](Index& index) {
        report = {};
        index.check_integrity();
        unreadable = verify_records(cache, index, report);
        report.strays = cache.sweep(index);
    });
    if (unreadable > 0) {
        throw Error(
            ErrorKind::unavailable,
            fmt::format("{} of the records in {} could not be read, and were kept ({} passed, {} were "
                        "dropped): check the disk and the files' permissions, and verify again",
                        unreadable, folder.string(), report.sound.records, report.damaged + report.missing));
    }
    report.is_index_damaged = has_lost_index || cache.has_discarded();
    return report;
}

DiskShare clear(const fs::path& folder, const std::optional<std::string>& tenant, Env& env) {
    DiskShare removed;
    CacheFolder cache(folder, env);
    if (!cache.may_hold_state()) return removed;
    const std::optional<TenantTag> tag = tenant.transform(tag_of);
    cache.use_to_remove([&](Index& index) {
        erase_pages(
            cache, index, removed, [&](int64_t after) { return index.rows_after(after, tag); },
            [&] { index.forget_evicted(tag); });
    });
    return removed;
}

void clear_model(const fs::path& folder, ModelId model, Env& env) {
    DiskShare removed;
    CacheFolder cache(folder, env);
    if (!cache.may_hold_state()) return;
    cache.use_to_remove([&](Index& index) {
        erase_pages(cache, index, removed,
                    [&](int64_t after) { return index.rows_of_model_after(after, model); });
    });
}

bool make_room_for(const fs::path& file, const fs::path& folder, uint64_t bytes, Env& env) try {
    CacheFolder cache(folder, env);
    if (!cache.may_hold_state() || !is_on_one_disk(file.parent_path(), folder, env)) return false;
    uint64_t freed = 0;
    cache.use_to_remove([&](Index& index) {
        sqlite::Transaction transaction = index.begin();
        const uint64_t held = index.charged_bytes();
        Evictor(cache, index, held - std::min(held, bytes), /*remembered=*/0).shrink();
        freed = held - index.charged_bytes();
        transaction.commit();
    });
    if (freed > 0) log::info("the disk is full, so cached state gives way to {}", file.string());
    return freed > 0;
} catch (const std::exception& failure) {
    log::debug("no room was made: {}", failure.what());
    return false;
}

void require_writable(const fs::path& folder, Env& env) {
    CacheFolder cache(folder, env);
    if (!cache.may_hold_state()) return;
    cache.use_to_remove([](Index& index) {
        // SQLite lets a read-only connection begin a write transaction.
        if (index.opened_read_only()) throw Error(ErrorKind::unavailable, "its index is readonly");
        index.begin().commit();
    });
}

bool forget(const fs::path& folder, const Invalidation& invalidation, Env& env) {
    bool is_new = true;
    CacheFolder cache(folder, env);
    if (cache.may_hold_state())
        cache.use_to_remove([&](Index& index) { is_new = purge(cache, index, invalidation); });
    return is_new;
}

}  // namespace reprise::disk
