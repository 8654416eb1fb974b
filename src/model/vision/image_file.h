#pragma once

#include <cstdint>
#include <string_view>

#include "model/vision/pixels.h"

/// The kinds of image file, and their limits. Any thread may call these.
namespace reprise::model {

inline constexpr uint64_t kMaxImagePixels = uint64_t{8192} * 8192;

/// The largest aspect ratio. Resizing a thinner image can leave it with no pixels, or too many.
inline constexpr uint64_t kMaxImageRatio = 200;

/// The media type that the first bytes of `file` claim, also of image formats that cannot be read. Empty if
/// they are no image's.
std::string_view image_media_type(std::string_view file);

/// Throws an `invalid` Error unless `file` has the header of a PNG, JPEG, WebP, GIF, TIFF, BMP or PNM image
/// within those limits. It allocates no pixels.
void check_image_file(std::string_view file);

/// The first frame of a file that has passed check_image_file(), as a viewer shows it: upright, in sRGB, and
/// on white paper, or on black if all that is drawn is nearly white. Throws an `invalid` Error if it is
/// damaged.
Pixels decode_image(std::string_view file);

}  // namespace reprise::model
