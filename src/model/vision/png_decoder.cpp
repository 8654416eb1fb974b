#include "model/vision/png_decoder.h"

#include <fmt/format.h>
#include <png.h>

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "base/error.h"

namespace reprise::model {
namespace {

using Rgba = std::array<uint8_t, 4>;

bool shows_on_white(Rgba pixel) {
    constexpr int kLight = 200;
    return pixel[3] > 127 && std::min({pixel[0], pixel[1], pixel[2]}) < kLight;
}

}  // namespace

Pixels decode_png(std::string_view file) {
    png_image png{.version = PNG_IMAGE_VERSION};
    const std::unique_ptr<png_image, void (*)(png_imagep)> cleanup(&png, png_image_free);
    const auto require = [&](int status) {
        if (status != 0) return;
        throw Error(ErrorKind::invalid,
                    fmt::format("the image is damaged or cut short ({}): send the whole file",
                                static_cast<const char*>(png.message)));
    };
    require(png_image_begin_read_from_memory(&png, file.data(), file.size()));
    png.format = PNG_FORMAT_RGBA;
    png.flags |=
        PNG_IMAGE_FLAG_16BIT_sRGB;  // libpng would take 16 bits for linear light, and viewers do not.
    std::vector<Rgba> layer(size_t{png.width} * png.height);
    require(png_image_finish_read(&png, /*background=*/nullptr, layer.data(), /*row_stride=*/0,
                                  /*colormap=*/nullptr));

    const int background = std::ranges::any_of(layer, shows_on_white) ? 255 : 0;
    Pixels pixels{.size = {png.width, png.height}};
    auto out = pixels.rgb.begin();
    for (const Rgba pixel : layer) {
        for (size_t channel = 0; channel < Pixels::kChannels; ++channel)
            *out++ =
                static_cast<uint8_t>((pixel[channel] * pixel[3] + background * (255 - pixel[3]) + 127) / 255);
    }
    return pixels;
}

}  // namespace reprise::model
