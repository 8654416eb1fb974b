#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

// How the cache folder's budget is spent.
namespace reprise::disk {

// What a record is charged.
inline constexpr uint64_t kBlockBytes = 4096;  ///< Its file is rounded up to this.
inline constexpr uint64_t kRowBytes = 1024;    ///< Its row, the row's index entries and the file's name.
inline constexpr uint64_t kMarkBytes = 192;    ///< Each of its marks, with the index entry.

/// The part of the budget that is set aside for the request log, which lies in the same folder.
inline constexpr uint64_t kRequestLogBytes = uint64_t{256} << 10U;

inline constexpr uint64_t kEvictedRowBytes = 512;

/// How many evicted records are remembered, to explain misses.
constexpr size_t remembered_evictions(uint64_t budget) {
    return std::clamp<uint64_t>(budget / (512 * kEvictedRowBytes), 64, 16384);
}

/// The budget, less the folder's fixed overhead.
constexpr uint64_t record_room(uint64_t budget) {
    constexpr uint64_t kIndexBytes = uint64_t{128} << 10U;  // Its small tables and its journal.
    return budget -
           std::min(budget, kIndexBytes + kRequestLogBytes + remembered_evictions(budget) * kEvictedRowBytes);
}

}  // namespace reprise::disk
