#pragma once

#include <cstdint>
#include <string_view>

namespace reprise::model {

inline constexpr uint64_t kMaxImagePixels = uint64_t{8192} * 8192;

/// The largest aspect ratio. Resizing a thinner image can leave it with no pixels, or too many.
inline constexpr uint64_t kMaxImageRatio = 200;

/// Throws an `invalid` Error unless `file` has the header of a PNG, JPEG, GIF, BMP or PNM image within those
/// limits. llama.cpp's decoder has no limits, and a few bytes can make it allocate gigabytes.
void check_image_file(std::string_view file);

/// The media type that the first bytes of `file` claim, also of image formats that cannot be read. Empty if
/// they are no image's.
std::string_view image_media_type(std::string_view file);

/// The EXIF orientation of a JPEG or PNG, from 1 to 8. It is 1, which means upright, if the file has none
/// that can be read.
int exif_orientation(std::string_view file);

}  // namespace reprise::model
