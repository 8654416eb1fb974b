#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "engine/engine.h"
#include "scheduler/vision/image_encoder.h"

namespace reprise::scheduler {

/// Supplies one sequence with the rows of its images. It has the next two tiles encoded and no more, so a
/// prompt of many images takes little memory and does not hold up the images of others.
class ImageFeed {
public:
    /// `encoder` may be null if there are no spans. See ImageEncoder::order for `tenant`.
    ImageFeed(ImageEncoder* encoder, ImageSpans spans, std::optional<std::string> tenant);

    [[nodiscard]] const ImageSpans& spans() const { return spans_; }

    /// Tells it how many tokens the sequence has: once it is open, and after each run.
    void move_to(size_t length);

    /// Whether the next token is a row that has not been encoded.
    [[nodiscard]] bool awaits_encoder() const;

    /// Throws if the next tile could not be encoded.
    void check() const;

    /// How far the next run may go: it is all text, or all of one tile.
    [[nodiscard]] size_t input_limit() const;

    /// Whether it must go that far.
    [[nodiscard]] bool is_joint() const { return current() != nullptr && current()->shape().is_joint; }

    /// The rows for the next `count` tokens. None if those are text.
    [[nodiscard]] engine::ImageRows rows(size_t count) const;

private:
    /// The span of the next token, or null.
    [[nodiscard]] const ImageSpan* current() const;

    ImageEncoder* encoder_;
    ImageSpans spans_;
    std::optional<std::string> tenant_;
    size_t length_ = 0;
    std::deque<std::shared_ptr<const ImageEncoder::Ticket>> tickets_;  ///< For the spans from `length_` on.
};

}  // namespace reprise::scheduler
