#include "model/vision/image_file.h"

#define ZLIB_CONST
#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <memory>
#include <new>
#include <ranges>
#include <vector>

#include "base/error.h"

namespace reprise::model {
namespace {

constexpr std::string_view kPngStart = "\x89PNG\r\n\x1A\n";

struct Size {
    uint64_t width = 0;
    uint64_t height = 0;
};

[[noreturn]] void refuse(const std::string& problem) {
    throw Error(ErrorKind::invalid, problem);
}

void require_intact(bool holds) {
    if (!holds) refuse("the image is damaged or cut short: send the whole file");
}

std::string_view field(std::string_view file, size_t at, size_t bytes) {
    require_intact(at + bytes <= file.size());
    return file.substr(at, bytes);
}

uint32_t big_endian(std::ranges::range auto bytes) {
    uint32_t value = 0;
    for (const char byte : bytes) value = value << 8U | static_cast<uint8_t>(byte);
    return value;
}

uint32_t little_endian(std::string_view bytes) {
    return big_endian(bytes | std::views::reverse);
}

Size png_size(std::string_view file) {
    require_intact(field(file, 12, 4) == "IHDR");
    return {big_endian(field(file, 16, 4)), big_endian(field(file, 20, 4))};
}

/// A decoder inflates all of a PNG's data, however few pixels the header claims.
void check_png_data(std::string_view file, Size size) {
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

/// Empty if no such chunk comes before the file's last.
std::string_view find_png_chunk(std::string_view file, std::string_view type) {
    for (size_t at = kPngStart.size(); field(file, at + 4, 4) != "IEND";
         at += size_t{big_endian(field(file, at, 4))} + 12) {
        if (field(file, at + 4, 4) == type) return field(file, at + 8, big_endian(field(file, at, 4)));
    }
    return {};
}

/// The content of a JPEG's first segment for which `is_wanted` holds, and all that follows it.
std::string_view find_jpeg_segment(std::string_view file, const auto& is_wanted) {
    for (size_t at = 2;; at += big_endian(field(file, at, 2))) {
        // A marker is one or more bytes of FF and its number. Decoders pass over padding before it.
        at = file.find_first_not_of('\xFF', file.find('\xFF', at));
        require_intact(at != std::string_view::npos && at + 3 <= file.size());
        const auto marker = static_cast<uint8_t>(file[at++]);
        if (is_wanted(marker, file.substr(at + 2))) return file.substr(at + 2);
    }
}

bool starts_frame(uint8_t marker, std::string_view /*content*/) {
    return marker >= 0xC0 && marker <= 0xC2;
}

Size jpeg_size(std::string_view file) {
    const std::string_view frame = find_jpeg_segment(file, starts_frame);
    return {big_endian(field(frame, 3, 2)), big_endian(field(frame, 1, 2))};
}

/// EXIF data is a TIFF file. Its first directory has entries of 12 bytes: a tag, a type, a count and a value.
int tiff_orientation(std::string_view tiff) {
    constexpr uint32_t kOrientationTag = 0x112;
    const auto number = [&](size_t at, size_t bytes) {
        return tiff.starts_with("II") ? little_endian(field(tiff, at, bytes))
                                      : big_endian(field(tiff, at, bytes));
    };
    const size_t directory = number(4, 4);
    for (size_t entry = 0; entry < number(directory, 2); ++entry) {
        const size_t at = directory + 2 + 12 * entry;
        if (number(at, 2) != kOrientationTag) continue;
        const uint32_t value = number(at + 8, 2);
        return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
    }
    return 1;
}

Size gif_size(std::string_view file) {
    return {little_endian(field(file, 6, 2)), little_endian(field(file, 8, 2))};
}

Size bmp_size(std::string_view file) {
    const bool has_old_header = little_endian(field(file, 14, 4)) == 12;
    if (has_old_header) return {little_endian(field(file, 18, 2)), little_endian(field(file, 20, 2))};
    // A negative height means that the top row comes first.
    const int64_t height = static_cast<int32_t>(little_endian(field(file, 22, 4)));
    return {little_endian(field(file, 18, 4)), static_cast<uint64_t>(std::abs(height))};
}

Size pnm_size(std::string_view file) {
    size_t at = 2;
    const auto number = [&] {
        while ((at = file.find_first_not_of(" \t\n\v\f\r", at)) < file.size() && file[at] == '#')
            at = file.find_first_of("\n\r", at);
        require_intact(at < file.size());
        uint32_t value = 0;
        const auto [end, error] = std::from_chars(&file[at], file.data() + file.size(), value);
        require_intact(error == std::errc());
        at = static_cast<size_t>(end - file.data());
        return value;
    };
    return {number(), number()};
}

bool is_riff(std::string_view file, std::string_view kind) {
    return file.size() >= 12 && file.starts_with("RIFF") && file.substr(8, 4) == kind;
}

bool is_audio(std::string_view file) {
    const bool is_mp3_frame = file.size() >= 2 && big_endian(file.substr(0, 2)) >= 0xFFE0;
    return is_mp3_frame || is_riff(file, "WAVE") || file.starts_with("ID3") || file.starts_with("fLaC") ||
           file.starts_with("OggS");
}

Size size_of(std::string_view file) {
    const std::string_view type = image_media_type(file);
    if (type == "image/png") return png_size(file);
    if (type == "image/jpeg") return jpeg_size(file);
    if (type == "image/gif") return gif_size(file);
    if (type == "image/bmp") return bmp_size(file);
    if (type == "image/x-portable-anymap") return pnm_size(file);
    if (type == "image/webp") refuse("a WebP image cannot be read: convert it to PNG or JPEG");
    if (type == "image/heif") refuse("a HEIC or AVIF image cannot be read: convert it to PNG or JPEG");
    if (is_audio(file)) refuse("audio is not supported: send text and images");
    refuse("the data is not an image: send a PNG, JPEG, GIF, BMP or PNM file");
}

}  // namespace

void check_image_file(std::string_view file) {
    const auto [width, height] = size_of(file);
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

std::string_view image_media_type(std::string_view file) {
    if (file.starts_with(kPngStart)) return "image/png";
    if (file.starts_with("\xFF\xD8")) return "image/jpeg";
    if (file.starts_with("GIF8")) return "image/gif";
    if (file.starts_with("BM")) return "image/bmp";
    if (file.starts_with("P5") || file.starts_with("P6")) return "image/x-portable-anymap";
    if (is_riff(file, "WEBP")) return "image/webp";
    const std::string_view brand = file.size() >= 12 ? file.substr(4, 8) : "";
    return brand == "ftypheic" || brand == "ftypmif1" || brand == "ftypavif" ? "image/heif" : "";
}

int exif_orientation(std::string_view file) try {
    static constexpr std::string_view kExifStart("Exif\0\0", 6);
    if (file.starts_with(kPngStart)) {
        const std::string_view exif = find_png_chunk(file, "eXIf");
        return exif.empty() ? 1 : tiff_orientation(exif);
    }
    if (image_media_type(file) != "image/jpeg") return 1;
    const std::string_view segment = find_jpeg_segment(file, [](uint8_t marker, std::string_view content) {
        return starts_frame(marker, content) || (marker == 0xE1 && content.starts_with(kExifStart));
    });
    return segment.starts_with(kExifStart) ? tiff_orientation(segment.substr(kExifStart.size())) : 1;
} catch (const Error&) {
    return 1;  // Damaged metadata does not keep a viewer from showing the image either.
}

}  // namespace reprise::model
