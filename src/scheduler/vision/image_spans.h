#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "kv/positions.h"
#include "model/vision/image.h"

namespace reprise::scheduler {

/// The token range of one image tile in a prompt.
struct ImageSpan {
    model::ImageRef image;
    size_t tile = 0;
    size_t begin = 0;
    size_t end = 0;

    [[nodiscard]] const model::Image::Tile& shape() const { return image->tiles[tile]; }
};

/// Where a prompt has images. A sequence never resumes, forks or is checkpointed inside a span.
class ImageSpans {
public:
    /// Finds the whole tiles of `images` in `tokens`, in any order and as often as they occur.
    ImageSpans(TokenSpan tokens, std::span<const model::ImageRef> images);

    [[nodiscard]] std::span<const ImageSpan> all() const { return spans_; }

    /// The spans that end after `index`.
    [[nodiscard]] std::span<const ImageSpan> from(size_t index) const;

    /// The nearest lengths, at most and at least `length`, that cut no span.
    [[nodiscard]] size_t round_down(size_t length) const;
    [[nodiscard]] size_t round_up(size_t length) const;
    [[nodiscard]] bool cuts(size_t length) const { return round_down(length) != length; }

    /// Whether the token at `index` is in a span.
    [[nodiscard]] bool covers(size_t index) const;

    /// The images that have a span, each once.
    [[nodiscard]] std::vector<model::ImageRef> images() const;

    [[nodiscard]] kv::Positions positions() const;

private:
    std::vector<ImageSpan> spans_;
};

}  // namespace reprise::scheduler
