#include "cache/document_room.h"

#include "cache/disk/budget.h"
#include "cache/eviction_policy.h"

namespace reprise::cache {

uint64_t ram_document_room(uint64_t budget) {
    return document_share(budget);
}

uint64_t disk_document_room(uint64_t budget) {
    return document_share(disk::record_room(budget));
}

// RAM holds whole pages, and the disk has the larger overhead, so this counts both.
uint64_t document_bytes(const kv::KvSpec& shape, size_t tokens) {
    constexpr uint64_t kRecordOverhead = disk::kBlockBytes + disk::kRowBytes + 2 * disk::kMarkBytes;
    constexpr size_t kShortRecords = 3;  // The first page is divided.
    const size_t pages = divide_up(tokens, kv::kPageTokens);
    const uint64_t bytes = pages * shape.full.page_bytes() + (pages + kShortRecords) * kRecordOverhead;
    if (!shape.needs_checkpoints()) return bytes;
    const size_t window_pages = pages - shape.window_start(tokens) / kv::kPageTokens + 1;
    return bytes + window_pages * shape.window.page_bytes() + shape.opaque_bytes + kRecordOverhead;
}

}  // namespace reprise::cache
