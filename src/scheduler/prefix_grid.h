#pragma once

#include <cstddef>
#include <vector>

#include "cache/tiered_cache.h"
#include "scheduler/request.h"
#include "scheduler/vision/image_spans.h"

namespace reprise::scheduler {

/// The lengths at which a prompt's state may be cached and resumed.
///
/// On an engine with an EngineTraits::prefix_grid, those are the lengths at which every prompt that starts
/// with the same tokens ends a chunk: the multiples of the step that lie outside images, and the ends of
/// images. Without one, they are all lengths that cut no image.
class PrefixGrid {
public:
    /// `images` must outlive this.
    PrefixGrid(size_t step, const ImageSpans& images) : step_(step), images_(&images) {}

    [[nodiscard]] bool is_on() const { return step_ > 0; }

    /// The last such length that is at most `length`.
    [[nodiscard]] size_t round_down(size_t length) const;

    /// The first multiple of the step after `length`. Only if is_on().
    [[nodiscard]] size_t next_line(size_t length) const { return (length / step_ + 1) * step_; }

    /// Where the request's documents have their checkpoints.
    [[nodiscard]] std::vector<size_t> document_checkpoints(const Request& request) const;

    /// Cuts a match back to round_down() of its length.
    void trim(cache::PrefixMatch& match) const;

private:
    size_t step_;
    const ImageSpans* images_;
};

}  // namespace reprise::scheduler
