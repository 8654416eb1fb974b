#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "model/vision/pixels.h"

namespace reprise::model {

/// How SmolVLM and other Idefics3 models see an image, as transformers' processor defines it: stretched to a
/// grid of square tiles, and then once more whole, in one tile. mtmd pads the image with black instead, and
/// shrinks it without filtering, which is not what the models were trained on.
class Idefics3Tiling {
public:
    /// The marker that stands around every tile.
    static constexpr const char* kBorder = "<fake_token_around_image>";

    /// Nothing unless `projector` is a GGUF file of this kind that gives its sizes. A `max_tokens` other than
    /// zero makes the grid coarser, down to the single tile of the whole image.
    static std::optional<Idefics3Tiling> read(const std::filesystem::path& projector, size_t max_tokens);

    /// The embeddings that the encoder makes of a tile.
    [[nodiscard]] size_t rows_per_tile() const { return rows_per_tile_; }

    /// The text before each tile, and last the text after them all.
    [[nodiscard]] std::vector<std::string> captions(PixelSize image) const;

    [[nodiscard]] std::vector<Pixels> tiles(Pixels image) const;

    /// An image that mtmd does not resize, and whose first slice is `tile`. It has no way to take a tile as
    /// it is.
    [[nodiscard]] Pixels strip_with(const Pixels& tile) const;

private:
    struct Layout {
        PixelSize scaled;  ///< With the image's aspect ratio.
        size_t columns = 0;
        size_t rows = 0;
    };
    [[nodiscard]] Layout layout_of(PixelSize image) const;
    [[nodiscard]] Layout layout_within(PixelSize image, size_t longest_edge) const;

    size_t side_ = 0;
    size_t longest_edge_ = 0;
    size_t rows_per_tile_ = 0;
    size_t max_tokens_ = 0;
};

}  // namespace reprise::model
