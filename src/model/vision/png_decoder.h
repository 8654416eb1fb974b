#pragma once

#include <string_view>

#include "model/vision/pixels.h"

namespace reprise::model {

/// Decodes a PNG file that has passed check_image_file(), or throws an `invalid` Error. Transparent parts
/// become white, as on a page, or black if all that is drawn is light.
Pixels decode_png(std::string_view file);

}  // namespace reprise::model
