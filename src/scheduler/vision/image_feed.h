#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "engine/engine.h"
#include "scheduler/vision/image_encoder.h"

namespace reprise::scheduler {

/// Supplies one sequence with its image embeddings. It submits only the next two tiles, so a prompt with many
/// images takes little memory and does not delay other requests' images.
class ImageFeed {
public:
    /// `encoder` may be null if there are no spans. See ImageEncoder::submit for `tenant`.
    ImageFeed(ImageEncoder* encoder, ImageSpans spans, std::optional<std::string> tenant);

    [[nodiscard]] const ImageSpans& spans() const { return spans_; }

    /// Sets the sequence's length. Call it when the sequence opens, and after each batch.
    void move_to(size_t length);

    /// Whether the next token belongs to a tile that is not encoded yet.
    [[nodiscard]] bool awaits_encoder() const;

    /// Throws if the next tile could not be encoded.
    void check() const;

    /// The furthest position for the next chunk, which is either all text or all from one tile.
    [[nodiscard]] size_t input_limit() const;

    /// Whether the chunk must reach that limit, because the tile's tokens attend to each other.
    [[nodiscard]] bool is_non_causal() const {
        return current() != nullptr && current()->shape().is_non_causal;
    }

    /// The embeddings of the next `count` tokens. Empty if those are text.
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
