#include "server/fields/image_reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <string_view>

#include "base/base64.h"
#include "base/error.h"
#include "base/os/file.h"
#include "base/os/machine.h"
#include "hub/download/fetch.h"
#include "model/vision/projector.h"
#include "server/fields/limits.h"

namespace reprise::server {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxUrlBytes = 20 * kMiB;
constexpr size_t kMaxImageBytes = 256 * kMiB;

std::string decode(const Field& source) {
    std::string_view text = source.string();
    if (text.starts_with("data:")) {
        const std::string_view head = text.substr(0, text.find(','));
        if (head == text || !head.ends_with(";base64"))
            source.refuse("must read data:image/TYPE;base64,DATA");
        text.remove_prefix(head.size() + 1);
    }
    std::optional<std::string> file = base64::decode(text);
    if (!file) source.refuse("is not base64: send the image's file as base64, or in a data: URL");
    return std::move(*file);
}

std::string fetch(const Field& source, const app::ImageOptions& options) {
    if (!options.fetches_urls) {
        source.refuse(
            "is a URL, and this server fetches none: send the image as base64, or start the server "
            "with --image-urls");
    }
    try {
        return hub::fetch_url(source.string(), {.bytes = kMaxUrlBytes, .time = options.url_timeout});
    } catch (const Error& error) {
        source.refuse(fmt::format("{}: send the image as base64", error.what()));
    }
}

std::string read_local(const Field& source, const fs::path& folder) {
    if (folder.empty()) source.refuse("names a file: start the server with --media-path to allow that");
    const fs::path given = source.string().substr(std::string_view("file://").size());
    const fs::path name = given.relative_path();  // Even an absolute path is taken relative to the folder.
    std::error_code error;
    if (std::ranges::contains(name, "..") || name.native().contains('\0') ||
        (given.is_absolute() && !fs::exists(folder / name, error)))
        source.refuse("is a file path that is not allowed: name a file inside the folder of --media-path");
    const uintmax_t size = fs::file_size(folder / name, error);
    if (error) source.refuse("names a file that does not exist in the folder of --media-path");
    if (size > kMaxImageBytes) source.refuse("names a file that is too large: scale the image down");
    std::string file(size, '\0');
    file.resize(File::open(folder / name).read(std::as_writable_bytes(std::span(file))));
    return file;
}

}  // namespace

model::ImageRef ImageReader::read(const Field& source) {
    if (loaded_.projector == nullptr) {
        source.refuse(
            "is an image, and image input is not supported without a projector: start the server "
            "with --mmproj FILE");
    }
    std::string file = file_of(source);
    bytes_ += file.size();
    if (bytes_ > kMaxImageBytes)
        refuse_total(source,
                     fmt::format("takes the prompt's images over {} MiB: send fewer", kMaxImageBytes / kMiB));

    model::ImageRef image;
    try {
        image = loaded_.projector->measure(std::move(file));
    } catch (const Error& error) {
        if (error.kind() != ErrorKind::invalid) throw;
        source.refuse(fmt::format("cannot be used, as {}", error.what()));
    }
    tokens_ += image->tokens.size();
    const size_t context = loaded_.scheduler.properties().context;
    if (tokens_ > context) throw ContextOverflow(tokens_, context);
    return image;
}

std::string ImageReader::file_of(const Field& source) const {
    const std::string& text = source.string();
    if (text.starts_with("http://") || text.starts_with("https://")) return fetch(source, loaded_.images);
    return text.starts_with("file://") ? read_local(source, loaded_.images.folder) : decode(source);
}

}  // namespace reprise::server
