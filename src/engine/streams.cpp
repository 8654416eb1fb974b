#include "engine/streams.h"

#include <algorithm>
#include <ranges>
#include <tuple>

#include "base/os/mapped_memory.h"
#include "model/llama/assumptions.h"

namespace reprise::engine {

StreamLayout divide_cells(size_t context, size_t slots, StreamDemand demand) {
    // Dividing again moves every sequence, so each time leaves them room to grow by a quarter.
    const size_t roomy = context / std::max(demand.longest + demand.longest / 4, 1UZ);
    const size_t streams = std::max({std::min(roomy, slots), demand.sequences, 1UZ});
    return {.streams = streams,
            .cells = round_up(std::max(divide_up(context, streams), demand.longest), model::kCellPadding)};
}

kv::CheckpointRef Stream::checkpoint_at(size_t position) const {
    const auto found = checkpoints.find(position);
    return found == checkpoints.end() ? nullptr : found->second.lock();
}

bool Stream::holds(const kv::Prefix& prefix) const {
    if (prefix.length == 0 || prefix.length > synced) return false;
    if (prefix.checkpoint && checkpoint_at(prefix.length) == prefix.checkpoint) return true;
    const size_t last = (prefix.length - 1) / kv::kPageTokens;
    const kv::Page& page = prefix.pages[last];
    return page &&
           (pages[last].lock() == page || (prefix.length <= start_length && start_page.lock() == page));
}

bool Stream::is_continued_by(const kv::Prefix& prefix) const {
    return holds(prefix) && 2 * prefix.length >= synced;
}

size_t Stream::oldest_in_ring(size_t cells) const {
    return ring_end - std::min(ring_end, cells);
}

Stream* choose_stream(std::span<Stream> streams, const kv::Prefix& prefix) {
    auto closed = streams | std::views::filter([](const Stream& stream) { return !stream.slot; });
    const auto best = std::ranges::min_element(closed, {}, [&](const Stream& stream) {
        // One that cached nothing is as good as empty. Low streams come first, as llama.cpp decodes only
        // neighbouring streams in one micro-batch.
        return std::tuple(!stream.is_continued_by(prefix), stream.synced > 0 ? stream.closed_at : 0);
    });
    return best == closed.end() ? nullptr : &*best;
}

}  // namespace reprise::engine
