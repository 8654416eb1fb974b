#pragma once

#include <optional>
#include <string_view>

#include "model/vision/pixels.h"

namespace reprise::model {

/// Decodes a JPEG file with libjpeg-turbo, as Pillow does. llama.cpp's decoder is a few levels off here and
/// there, which a small model's logprobs show. Nothing for another format, for CMYK, and for a flawed file.
/// Throws an `invalid` Error if the file is cut short.
std::optional<Pixels> decode_jpeg(std::string_view file);

}  // namespace reprise::model
