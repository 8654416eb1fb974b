#pragma once

#include <cstddef>
#include <cstdint>

// The file of `doc export` and `doc import`: JSON Lines, as docs/storage.md describes. This is the user's
// data: later versions must still read it.
namespace reprise::cli {

inline constexpr int64_t kShelfFormat = 1;

// The `object` of the first line and of the last.
inline constexpr const char* kShelfObject = "reprise.shelf";
inline constexpr const char* kShelfEndObject = "reprise.shelf.end";

/// The lines between those two.
struct ShelfCounts {
    size_t documents = 0;
    size_t chats = 0;
    size_t vector_stores = 0;

    [[nodiscard]] size_t total() const { return documents + chats + vector_stores; }
};

}  // namespace reprise::cli
