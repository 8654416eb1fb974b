#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "kv/kv_pool.h"

// The policies of the llama.cpp engine's KV cache: how it is divided, and which sequence goes where.
namespace reprise::engine {

/// llama.cpp's KV cache, divided into streams of equal size. Each holds one sequence.
struct StreamLayout {
    size_t streams = 1;
    size_t cells = 0;  ///< Of each stream.

    bool operator==(const StreamLayout&) const = default;
};

/// What a layout must have room for.
struct StreamDemand {
    size_t sequences = 0;
    size_t longest = 0;

    [[nodiscard]] bool fits(StreamLayout layout) const {
        return sequences <= layout.streams && longest <= layout.cells;
    }
};

/// Divides `context` cells so that the sequences can grow, with spare streams up to `slots`. If they need
/// more than `context` together, they get more.
StreamLayout divide_cells(size_t context, size_t slots, StreamDemand demand);

/// What is known of the sequence in a stream. It stays there after it is closed, and is then **resident**.
struct Stream {
    std::optional<size_t> slot;  ///< While it is open.
    uint64_t closed_at = 0;      ///< A serial number.

    size_t length = 0;
    kv::Positions positions;

    /// Its full-attention pages. A page is only ever shared by sequences that agree up to it, so a prefix
    /// that ends in one of these is in the stream. They are weak, so that the cache can evict them.
    std::vector<std::weak_ptr<std::byte>> pages;
    size_t synced = 0;         ///< The leading tokens that those pages hold.
    size_t window_synced = 0;  ///< The same for its window pages.

    /// The last page of the prefix that it started from, of which `pages` has a copy if it was not full.
    std::weak_ptr<std::byte> start_page;
    size_t start_length = 0;

    /// The checkpoints on its path that it took or started from, by position.
    std::map<size_t, std::weak_ptr<const kv::Checkpoint>> checkpoints;

    size_t ring_first = 0;  ///< The ring has no earlier token's KV.
    size_t ring_end = 0;    ///< It has had cells for the tokens before this, which a rewind does not undo.

    /// Null if it has none there, or the cache has dropped it.
    [[nodiscard]] kv::CheckpointRef checkpoint_at(size_t position) const;

    /// Whether it has the full-attention KV of `prefix`.
    [[nodiscard]] bool holds(const kv::Prefix& prefix) const;

    /// Whether `prefix` carries on the resident conversation, rather than only starting like it.
    [[nodiscard]] bool is_continued_by(const kv::Prefix& prefix) const;

    /// The oldest token that a ring of `cells` has a cell for.
    [[nodiscard]] size_t oldest_in_ring(size_t cells) const;
};

/// The stream for a sequence that starts from `prefix`: the one whose conversation it continues, else an
/// empty one, else the one that was closed longest ago. Null if all are open.
Stream* choose_stream(std::span<Stream> streams, const kv::Prefix& prefix);

}  // namespace reprise::engine
