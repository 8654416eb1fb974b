#include "scheduler/prefix_grid.h"

#include <algorithm>
#include <span>

namespace reprise::scheduler {

size_t PrefixGrid::round_down(size_t length) const {
    length = images_->round_down(length);
    if (!is_on()) return length;
    const std::span<const ImageSpan> before =
        images_->all().first(images_->all().size() - images_->from(length).size());
    // A line inside an image lies before that image's end, so it is never the later of the two.
    return std::max(length / step_ * step_, before.empty() ? 0 : before.back().end);
}

std::vector<size_t> PrefixGrid::document_checkpoints(const Request& request) const {
    std::vector<size_t> positions = document_ends(request);
    for (size_t& position : positions) position = round_down(cache::document_checkpoint(position));
    return positions;
}

void PrefixGrid::trim(cache::PrefixMatch& match) const {
    // Even without a grid, eviction can leave the first part of an image tile, which is of no use.
    match.lookup.cached = match.prefix.length = round_down(match.prefix.length);
    if (match.prefix.length == 0) match.source = cache::CacheTier::none;
}

}  // namespace reprise::scheduler
