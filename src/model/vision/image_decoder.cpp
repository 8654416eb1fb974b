#include "model/vision/image_decoder.h"

#include <fmt/format.h>
#include <lcms2.h>
#include <magick/api.h>
#include <webp/mux.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <mutex>
#include <new>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/os/machine.h"

namespace reprise::model {
namespace {

using Frame = std::unique_ptr<::Image, decltype(&DestroyImageList)>;
using Rgba = std::array<uint8_t, 4>;

/// Receives the error of a call to GraphicsMagick.
struct Outcome : ExceptionInfo {
    Outcome() : ExceptionInfo() { GetExceptionInfo(this); }
    Outcome(const Outcome&) = delete;
    Outcome& operator=(const Outcome&) = delete;
    ~Outcome() { DestroyExceptionInfo(this); }

    /// Takes the result of that call.
    [[nodiscard]] Frame own(::Image* result) const {
        Frame frame(result, DestroyImageList);
        if (!frame || severity >= ErrorException || is_cut_short(*this) || is_cut_short(frame->exception))
            refuse_damaged_image();
        return frame;
    }

    /// libjpeg only warns of this, and makes the missing part up.
    static bool is_cut_short(const ExceptionInfo& info) {
        return info.reason != nullptr && std::string_view(info.reason).contains("remature end");
    }
};

void start_library() {
    static std::once_flag started;
    std::call_once(started, [] {
        ExceptionInfo ignored{};
        InitializeMagickEx(nullptr, MAGICK_OPT_NO_SIGNAL_HANDER, &ignored);
        // For all threads together. The largest image needs about an eighth of it.
        SetMagickResourceLimit(MemoryResource, 4096 * kMiB);
        SetMagickResourceLimit(DiskResource, 0);  // Or it may keep a user's pixels in a temporary file.
    });
    SetMagickResourceLimit(ThreadsResource, 1);  // OpenMP keeps this for each calling thread.
}

Frame read_still(std::string_view file, std::string_view coder, bool only_header) {
    start_library();
    const std::unique_ptr<ImageInfo, decltype(&DestroyImageInfo)> info(CloneImageInfo(nullptr),
                                                                       DestroyImageInfo);
    if (!info) throw std::bad_alloc();
    // Only a prefix of the name binds it. Otherwise it picks among all its coders by the file's bytes.
    fmt::format_to(static_cast<char*>(info->filename), "{}:image", coder);
    info->subrange = 1;
    info->ping = only_header ? MagickTrue : MagickFalse;
    Outcome outcome;
    return outcome.own(BlobToImage(info.get(), file.data(), file.size(), &outcome));
}

/// GraphicsMagick reads no animated WebP, so the first frame is made a file of its own, with the same
/// metadata.
Frame read_webp(std::string_view file, bool only_header) {
    const WebPData data{reinterpret_cast<const uint8_t*>(file.data()), file.size()};
    const std::unique_ptr<WebPMux, decltype(&WebPMuxDelete)> mux(WebPMuxCreate(&data, /*copy_data=*/0),
                                                                 WebPMuxDelete);
    const auto require = [](WebPMuxError status) {
        if (status != WEBP_MUX_OK) refuse_damaged_image();
    };
    int width = 0;
    int height = 0;
    WebPMuxFrameInfo first{};
    WebPData still{};
    const std::unique_ptr<WebPData, decltype(&WebPDataClear)> first_owner(&first.bitstream, WebPDataClear);
    const std::unique_ptr<WebPData, decltype(&WebPDataClear)> still_owner(&still, WebPDataClear);
    require(WebPMuxGetCanvasSize(mux.get(), &width, &height));
    require(WebPMuxGetFrame(mux.get(), 1, &first));
    require(WebPMuxSetImage(mux.get(), &first.bitstream, /*copy_data=*/0));
    require(WebPMuxSetCanvasSize(mux.get(), 0, 0));
    require(WebPMuxAssemble(mux.get(), &still));
    Frame frame = read_still({reinterpret_cast<const char*>(still.bytes), still.size}, "WEBP", only_header);
    frame->page = {static_cast<size_t>(width), static_cast<size_t>(height), first.x_offset, first.y_offset};
    return frame;
}

/// The first frame. Its `page` is the canvas, of which a frame of an animation may cover only a part.
Frame read_frame(std::string_view file, std::string_view coder, bool only_header) {
    Frame frame = coder == "WEBP" ? read_webp(file, only_header) : read_still(file, coder, only_header);
    RectangleInfo& canvas = frame->page;
    if (coder != "WEBP" && coder != "GIF") canvas = {};
    canvas.width = std::max(canvas.width, frame->columns + static_cast<size_t>(canvas.x));
    canvas.height = std::max(canvas.height, frame->rows + static_cast<size_t>(canvas.y));
    return frame;
}

Frame on_canvas(Frame frame) {
    if (frame->page.width == frame->columns && frame->page.height == frame->rows) return frame;
    if (frame->matte == MagickFalse) SetImageOpacity(frame.get(), OpaqueOpacity);
    frame->background_color.opacity = TransparentOpacity;
    frame->compose = CopyCompositeOp;
    Outcome outcome;
    return outcome.own(ExtentImage(frame.get(), &frame->page, &outcome));
}

Frame upright(Frame frame) {
    if (frame->orientation <= TopLeftOrientation) return frame;
    Outcome outcome;
    return outcome.own(AutoOrientImage(frame.get(), frame->orientation, &outcome));
}

using Transform = std::unique_ptr<void, decltype(&cmsDeleteTransform)>;

/// From the frame's ICC profile to sRGB, for four bytes a pixel. Null if it has no profile that suits it.
Transform to_srgb(const ::Image& frame) {
    using Profile = std::unique_ptr<void, decltype(&cmsCloseProfile)>;
    size_t size = 0;
    const unsigned char* const bytes = GetImageProfile(&frame, "ICM", &size);
    const Profile own(bytes == nullptr ? nullptr : cmsOpenProfileFromMem(bytes, static_cast<uint32_t>(size)),
                      cmsCloseProfile);
    if (!own) return {nullptr, cmsDeleteTransform};
    constexpr uint32_t kGreyOfRgba = COLORSPACE_SH(PT_GRAY) | CHANNELS_SH(1) | EXTRA_SH(3) | BYTES_SH(1);
    Outcome outcome;
    uint32_t layout = frame.colorspace == CMYKColorspace ? TYPE_CMYK_8 : TYPE_RGBA_8;
    if (cmsGetColorSpace(own.get()) == cmsSigGrayData && IsGrayImage(&frame, &outcome) == MagickTrue)
        layout = kGreyOfRgba;
    const Profile srgb(cmsCreate_sRGBProfile(), cmsCloseProfile);
    return {cmsCreateTransform(own.get(), layout, srgb.get(), TYPE_RGBA_8, INTENT_PERCEPTUAL, 0),
            cmsDeleteTransform};
}

/// A PNG may give its gamma in place of a profile. As in libpng, one within 5% of sRGB's counts as that.
void correct_gamma(::Image& frame) {
    const double level = 2.2 * frame.gamma;
    if (level > 0 && std::abs(level - 1) > 0.05) GammaImage(&frame, fmt::format("{}", level).c_str());
}

/// A PNG may name one colour as transparent. GraphicsMagick misses that colour in RGB, and in 16 bits.
void apply_colour_key(::Image& frame, std::string_view png) {
    constexpr size_t kBitDepthAt = 24;
    const bool is_deep = png[kBitDepthAt] == 16;
    const bool is_rgb = png[kBitDepthAt + 1] == 2;
    if (frame.matte == MagickFalse || !(is_rgb || is_deep)) return;
    const std::string_view chunk(is_rgb ? "\0\0\0\6tRNS" : "\0\0\0\2tRNS", 8);
    const size_t at = png.find(chunk);
    if (at > png.find("IDAT") || at + chunk.size() + 6 > png.size()) return;
    const auto sample = [&](size_t channel) {
        return static_cast<Quantum>(png[at + chunk.size() + (is_rgb ? 2 * channel : 0) + (is_deep ? 0 : 1)]);
    };
    PixelPacket key{};
    key.red = sample(0);
    key.green = sample(1);
    key.blue = sample(2);
    TransparentImage(&frame, key, TransparentOpacity);
}

std::vector<Rgba> srgb_pixels(Frame frame, std::string_view coder) {
    const Transform transform = to_srgb(*frame);
    if (!transform && coder == "PNG") correct_gamma(*frame);
    const bool keeps_inks = transform && frame->colorspace == CMYKColorspace;
    if (!keeps_inks) TransformColorspace(frame.get(), RGBColorspace);

    std::vector<Rgba> pixels(frame->columns * frame->rows);
    Outcome outcome;
    if (DispatchImage(frame.get(), 0, 0, frame->columns, frame->rows, keeps_inks ? "CMYK" : "RGBA", CharPixel,
                      pixels.data(), &outcome) == MagickFail)
        refuse_damaged_image();
    if (transform)
        cmsDoTransform(transform.get(), pixels.data(), pixels.data(), static_cast<uint32_t>(pixels.size()));
    if (keeps_inks || frame->matte == MagickFalse) {
        for (Rgba& pixel : pixels) pixel[3] = 255;
    }
    return pixels;
}

uint8_t blend(const Rgba& pixel, size_t channel, int paper) {
    return static_cast<uint8_t>((pixel.at(channel) * pixel[3] + paper * (255 - pixel[3]) + 127) / 255);
}

/// White, unless the drawing would hardly show on that, and would on black.
int paper_for(const std::vector<Rgba>& pixels) {
    constexpr int kFaint = 32;
    const auto shows_on = [&](int paper) {
        return std::ranges::any_of(pixels, [paper](const Rgba& pixel) {
            return std::ranges::any_of(std::array{0UZ, 1UZ, 2UZ}, [&](size_t channel) {
                return std::abs(blend(pixel, channel, paper) - paper) > kFaint;
            });
        });
    };
    return shows_on(255) || !shows_on(0) ? 255 : 0;
}

}  // namespace

void refuse_damaged_image() {
    throw Error(ErrorKind::invalid, "the image is damaged or cut short: send the whole file");
}

PixelSize read_image_size(std::string_view file, std::string_view coder) {
    const Frame frame = read_frame(file, coder, /*only_header=*/true);
    return {frame->page.width, frame->page.height};
}

Pixels read_image(std::string_view file, std::string_view coder) {
    // A statement for each step, so that no more than two copies of the pixels are alive.
    Frame frame = read_frame(file, coder, /*only_header=*/false);
    if (coder == "PNG") apply_colour_key(*frame, file);
    frame = on_canvas(std::move(frame));
    frame = upright(std::move(frame));
    const PixelSize size{frame->columns, frame->rows};
    const std::vector<Rgba> layer = srgb_pixels(std::move(frame), coder);

    const int paper = paper_for(layer);
    Pixels pixels{.size = size};
    auto out = pixels.rgb.begin();
    for (const Rgba& pixel : layer) {
        for (size_t channel = 0; channel < Pixels::kChannels; ++channel)
            *out++ = blend(pixel, channel, paper);
    }
    return pixels;
}

}  // namespace reprise::model
