#pragma once

#include <string_view>

#include "model/vision/pixels.h"

/// Decodes image files with GraphicsMagick. `coder` is its name for the file's format, and no other of its
/// coders is run. Any thread may call these. They throw an `invalid` Error for a damaged file.
namespace reprise::model {

[[noreturn]] void refuse_damaged_image();

/// Reads only the header.
PixelSize read_image_size(std::string_view file, std::string_view coder);

/// See decode_image().
Pixels read_image(std::string_view file, std::string_view coder);

}  // namespace reprise::model
