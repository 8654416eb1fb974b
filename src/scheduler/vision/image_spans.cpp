#include "scheduler/vision/image_spans.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

namespace reprise::scheduler {

ImageSpans::ImageSpans(TokenSpan tokens, std::span<const model::ImageRef> images) {
    std::multimap<Token, ImageSpan> by_first_id;
    for (const model::ImageRef& image : images) {
        for (size_t tile = 0; tile < image->tiles.size(); ++tile)
            by_first_id.emplace(image->ids(tile).front(), ImageSpan{.image = image, .tile = tile});
    }
    for (size_t at = 0; at < tokens.size() && !images.empty(); ++at) {
        if (!model::is_image_row(tokens[at])) continue;
        const auto [first, last] = by_first_id.equal_range(tokens[at]);
        for (const ImageSpan& known : std::ranges::subrange(first, last) | std::views::values) {
            const TokenSpan ids = known.image->ids(known.tile);
            if (common_prefix(ids, tokens.subspan(at)) < ids.size()) continue;
            spans_.push_back({.image = known.image, .tile = known.tile, .begin = at, .end = at + ids.size()});
            at += ids.size() - 1;
            break;
        }
    }
}

std::span<const ImageSpan> ImageSpans::from(size_t index) const {
    return {std::ranges::upper_bound(spans_, index, {}, &ImageSpan::end), spans_.end()};
}

size_t ImageSpans::round_down(size_t length) const {
    return covers(length) ? from(length).front().begin : length;
}

size_t ImageSpans::round_up(size_t length) const {
    return cuts(length) ? from(length).front().end : length;
}

bool ImageSpans::covers(size_t index) const {
    const std::span<const ImageSpan> rest = from(index);
    return !rest.empty() && rest.front().begin <= index;
}

std::vector<model::ImageRef> ImageSpans::images() const {
    std::vector<model::ImageRef> images;
    std::set<Key> seen;
    for (const ImageSpan& span : spans_) {
        if (seen.insert(span.image->key).second) images.push_back(span.image);
    }
    return images;
}

kv::Positions ImageSpans::positions() const {
    kv::Positions positions;
    for (const ImageSpan& span : spans_) {
        const model::Image::Tile& tile = span.shape();
        if (tile.columns > 0) positions.add_grid(span.begin, tile.size / tile.columns, tile.columns);
    }
    return positions;
}

}  // namespace reprise::scheduler
