#pragma once

#include <cstdint>
#include <string_view>

namespace reprise::model {

inline constexpr uint64_t kMaxImagePixels = uint64_t{8192} * 8192;

/// Of the longer side to the shorter. Resizing a thinner image can leave it no pixels, or too many.
inline constexpr uint64_t kMaxImageRatio = 200;

/// Throws an `invalid` Error unless `file` starts as a PNG, JPEG, GIF, BMP or PNM image within those limits.
/// llama.cpp's decoder has no limits of its own, and a few bytes can ask it for gigabytes.
void check_image_file(std::string_view file);

}  // namespace reprise::model
