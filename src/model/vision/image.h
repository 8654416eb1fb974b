#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "base/key.h"
#include "base/token.h"

namespace reprise::model {

/// The model takes an image as rows of embeddings, one in place of each token. In a prompt, a negative id is
/// the placeholder for a row. A tile's ids repeat the words of its hash, so the prefix cache tells images
/// apart just as it does texts.
constexpr bool is_image_row(Token token) {
    return token < 0;
}

/// An image whose tokens are known, but which is not encoded yet. It holds the file and not the pixels, which
/// are far larger.
struct Image {
    /// Rows that are encoded together. Most projectors make one tile of an image.
    struct Tile {
        size_t begin = 0;  ///< Index in `tokens`.
        size_t size = 0;
        size_t columns = 0;  ///< Of its M-RoPE grid. Zero if its rows have positions like text.
        /// Whether its rows attend to each other without a causal mask, and so must be in one batch.
        bool is_non_causal = false;
    };

    std::string file;
    Key key{};      ///< Of the file, the projector and its settings.
    Tokens tokens;  ///< Its placeholder rows, and the model's tokens around them.
    std::vector<Tile> tiles;

    [[nodiscard]] TokenSpan ids(size_t tile) const {
        return TokenSpan(tokens).subspan(tiles[tile].begin, tiles[tile].size);
    }
};

using ImageRef = std::shared_ptr<const Image>;

}  // namespace reprise::model
