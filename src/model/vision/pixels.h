#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace reprise::model {

struct PixelSize {
    size_t width = 0;
    size_t height = 0;
};

/// A decoded image: rows from the top, and a red, a green and a blue byte for each pixel.
struct Pixels {
    static constexpr size_t kChannels = 3;

    PixelSize size;
    std::vector<uint8_t> rgb = std::vector<uint8_t>(size.width * size.height * kChannels);  ///< Black.
};

/// Resamples with a Lanczos filter of three lobes. It rounds as Pillow does, through which vision models saw
/// their training images.
Pixels resized(Pixels image, PixelSize size);

}  // namespace reprise::model
