#include "model/vision/image_file.h"

#define ZLIB_CONST
#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <memory>
#include <new>
#include <vector>

#include "base/error.h"
#include "model/vision/image_decoder.h"

namespace reprise::model {
namespace {

using std::string_view_literals::operator""sv;

constexpr std::string_view kPngStart = "\x89PNG\r\n\x1A\n";

struct ImageFormat {
    std::string_view signature;
    size_t offset = 0;
    std::string_view media_type;
    std::string_view coder;  ///< Empty if it cannot be read.
};

constexpr auto kImageFormats = std::to_array<ImageFormat>({
    {kPngStart, 0, "image/png", "PNG"},
    {"\xFF\xD8", 0, "image/jpeg", "JPEG"},
    {"GIF8", 0, "image/gif", "GIF"},
    {"II*\0"sv, 0, "image/tiff", "TIFF"},
    {"MM\0*"sv, 0, "image/tiff", "TIFF"},
    {"BM", 0, "image/bmp", "BMP"},
    {"P5", 0, "image/x-portable-anymap", "PNM"},
    {"P6", 0, "image/x-portable-anymap", "PNM"},
    {"WEBP", 8, "image/webp", "WEBP"},
    {"ftypheic", 4, "image/heif", ""},
    {"ftypmif1", 4, "image/heif", ""},
    {"ftypavif", 4, "image/heif", ""},
});

bool has_at(std::string_view file, size_t offset, std::string_view signature) {
    return file.substr(std::min(offset, file.size())).starts_with(signature);
}

ImageFormat format_of(std::string_view file) {
    const auto* const found = std::ranges::find_if(kImageFormats, [&](const ImageFormat& format) {
        return has_at(file, format.offset, format.signature);
    });
    return found == kImageFormats.end() ? ImageFormat() : *found;
}

[[noreturn]] void refuse(const std::string& problem) {
    throw Error(ErrorKind::invalid, problem);
}

void require_intact(bool holds) {
    if (!holds) refuse_damaged_image();
}

std::string_view field(std::string_view file, size_t at, size_t bytes) {
    require_intact(at + bytes <= file.size());
    return file.substr(at, bytes);
}

uint32_t big_endian(std::string_view bytes) {
    uint32_t value = 0;
    for (const char byte : bytes) value = value << 8U | static_cast<uint8_t>(byte);
    return value;
}

/// A decoder inflates all of a PNG's data, however few pixels the header claims.
void check_png_data(std::string_view file, PixelSize size) {
    // A pixel has at most 8 bytes, and a line has one more in each pass of an interlaced image.
    const uint64_t most = 8 * (size.width + 1) * size.height;
    z_stream stream{};
    if (inflateInit(&stream) != Z_OK) throw std::bad_alloc();
    const std::unique_ptr<z_stream, int (*)(z_stream*)> end(&stream, inflateEnd);
    std::vector<Bytef> dropped(65536);
    for (size_t at = kPngStart.size();;) {
        const std::string_view data = field(file, at + 8, big_endian(field(file, at, 4)));
        stream.next_in = reinterpret_cast<const Bytef*>(data.data());
        stream.avail_in = field(file, at + 4, 4) == "IDAT" ? static_cast<uInt>(data.size()) : 0;
        while (stream.avail_in > 0) {
            stream.next_out = dropped.data();
            stream.avail_out = static_cast<uInt>(dropped.size());
            const int status = inflate(&stream, Z_NO_FLUSH);
            require_intact((status == Z_OK || status == Z_STREAM_END) && stream.total_out <= most);
            if (status == Z_STREAM_END) return;
        }
        at += data.size() + 12;  // Its length, type and checksum.
    }
}

/// The inner image would get around the limits. Only printers' drivers write such a file.
bool wraps_another_image(std::string_view file) {
    constexpr size_t kCompressionAt = 30;
    return file.starts_with("BM") &&
           (has_at(file, kCompressionAt, "\4\0\0\0"sv) || has_at(file, kCompressionAt, "\5\0\0\0"sv));
}

bool is_audio(std::string_view file) {
    const bool is_mp3_frame = file.size() >= 2 && big_endian(file.substr(0, 2)) >= 0xFFE0;
    return is_mp3_frame || has_at(file, 8, "WAVE") || file.starts_with("ID3") || file.starts_with("fLaC") ||
           file.starts_with("OggS");
}

std::string_view coder_of(std::string_view file) {
    const ImageFormat format = format_of(file);
    if (!format.coder.empty()) return format.coder;
    if (!format.media_type.empty()) refuse("a HEIC or AVIF image cannot be read: convert it to PNG or JPEG");
    if (is_audio(file)) refuse("audio is not supported: send text and images");
    refuse("the data is not an image: send a PNG, JPEG, WebP, GIF, TIFF, BMP or PNM file");
}

}  // namespace

std::string_view image_media_type(std::string_view file) {
    return format_of(file).media_type;
}

void check_image_file(std::string_view file) {
    if (wraps_another_image(file)) refuse("the BMP file wraps a PNG or JPEG image: send that by itself");
    const auto [width, height] = read_image_size(file, coder_of(file));
    require_intact(width > 0 && height > 0);
    if (width * height > kMaxImagePixels) {
        refuse(fmt::format("the image has {} by {} pixels, and the most is {} in all: scale it down", width,
                           height, kMaxImagePixels));
    }
    if (std::max(width, height) > kMaxImageRatio * std::min(width, height)) {
        refuse(
            fmt::format("the image has {} by {} pixels: crop or pad it, so that no side is over {} times "
                        "the other",
                        width, height, kMaxImageRatio));
    }
    if (file.starts_with(kPngStart)) check_png_data(file, {width, height});
}

Pixels decode_image(std::string_view file) {
    return read_image(file, coder_of(file));
}

}  // namespace reprise::model
