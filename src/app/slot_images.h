#pragma once

#include <span>

#include "app/slot_file_format.h"
#include "model/vision/image.h"

namespace reprise::app {

/// Another build of Reprise or llama.cpp may have cut an image into other tiles than this one does. If `file`
/// has rows that are in no tile of `images`, this gives each image its present tiles, and moves the positions
/// after it. The file must have no KV state.
void retile_images(SlotFile& file, std::span<const model::ImageRef> images);

}  // namespace reprise::app
