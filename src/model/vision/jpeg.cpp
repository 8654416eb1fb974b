#include "model/vision/jpeg.h"

#include <turbojpeg.h>

#include <memory>
#include <new>
#include <utility>

#include "base/error.h"
#include "model/vision/image_file.h"

namespace reprise::model {

std::optional<Pixels> decode_jpeg(std::string_view file) {
    constexpr int kMaxScans = 500;  // Each takes a pass over the image, and a few bytes of the file.
    if (image_media_type(file) != "image/jpeg") return std::nullopt;
    const std::unique_ptr<void, void (*)(tjhandle)> decoder(tj3Init(TJINIT_DECOMPRESS), tj3Destroy);
    if (!decoder) throw std::bad_alloc();
    tj3Set(decoder.get(), TJPARAM_SCANLIMIT, kMaxScans);
    tj3Set(decoder.get(), TJPARAM_STOPONWARNING, 1);
    const auto* bytes = reinterpret_cast<const unsigned char*>(file.data());
    if (tj3DecompressHeader(decoder.get(), bytes, file.size()) != 0) return std::nullopt;
    const int64_t width = tj3Get(decoder.get(), TJPARAM_JPEGWIDTH);
    const int64_t height = tj3Get(decoder.get(), TJPARAM_JPEGHEIGHT);
    if (width <= 0 || height <= 0 || std::cmp_greater(width * height, kMaxImagePixels)) return std::nullopt;
    Pixels pixels{.size = {static_cast<size_t>(width), static_cast<size_t>(height)}};
    if (tj3Decompress8(decoder.get(), bytes, file.size(), pixels.rgb.data(), /*pitch=*/0, TJPF_RGB) == 0)
        return pixels;
    // The library has no code for this. llama.cpp's decoder would make the missing part up.
    if (std::string_view(tj3GetErrorStr(decoder.get())).starts_with("Premature end"))
        throw Error(ErrorKind::invalid, "the image is cut short: send the whole file");
    return std::nullopt;
}

}  // namespace reprise::model
