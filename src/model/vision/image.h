#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "base/key.h"
#include "base/token.h"

namespace reprise::model {

/// The model reads an image as rows of numbers, one in place of each token. In a prompt, a negative id stands
/// for a row. The ids of a tile spell its hash over and over, so the cache tells images apart as it does
/// texts.
constexpr bool is_image_row(Token token) {
    return token < 0;
}

/// An image that has been measured but not encoded. It holds no pixels, which take far more than its file.
struct Image {
    /// Rows that are encoded together. Most projectors make one tile of an image.
    struct Tile {
        size_t begin = 0;  ///< In `tokens`.
        size_t size = 0;
        size_t columns = 0;     ///< Of its grid of positions. Zero if its rows are placed like text.
        bool is_joint = false;  ///< Whether its rows see each other, and so must be read in one batch.
    };

    std::string file;
    Key key{};      ///< Of the file, the projector and its settings.
    Tokens tokens;  ///< Its rows, and the tokens that the model wants around them.
    std::vector<Tile> tiles;

    [[nodiscard]] TokenSpan ids(size_t tile) const {
        return TokenSpan(tokens).subspan(tiles[tile].begin, tiles[tile].size);
    }
};

using ImageRef = std::shared_ptr<const Image>;

}  // namespace reprise::model
