#include "cli/commands/pictures.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/base64.h"
#include "base/error.h"
#include "base/os/machine.h"
#include "model/vision/image_file.h"

namespace reprise::cli {
namespace {

/// As base64, it then still fits in a request.
constexpr size_t kMaxPictureBytes = 45 * kMiB;

}  // namespace

Picture::Picture(std::string_view name, std::string_view file) {
    try {
        if (file.size() > kMaxPictureBytes) {
            throw Error(ErrorKind::invalid, fmt::format("the image is larger than {} MiB: scale it down",
                                                        kMaxPictureBytes / kMiB));
        }
        model::check_image_file(file);
    } catch (const Error& flaw) {
        throw Error(flaw.kind(), fmt::format("{} cannot be used, as {}", name, flaw.what()));
    }
    data_url = fmt::format("data:{};base64,{}", model::image_media_type(file), base64::encode(file));
}

// Some signatures are short enough to start a text, as "BM" does "BMW". But a text has no zero byte, and
// every format's header has one, except PNM's, which ends with the largest value of a sample.
bool is_picture(std::string_view file) {
    if (model::image_media_type(file).empty()) return false;
    return file.contains('\0') || (file.starts_with('P') && file.substr(0, 64).contains("\n255\n"));
}

void attach(server::Json& message, std::span<const Picture> pictures) {
    if (pictures.empty()) return;
    server::Json parts = server::Json::array();
    for (const Picture& picture : pictures)
        parts.push_back({{"type", "image_url"}, {"image_url", {{"url", picture.data_url}}}});
    parts.push_back({{"type", "text"}, {"text", message["content"]}});
    message["content"] = std::move(parts);
}

std::string words_of(const server::Json& message) {
    const server::Json& content = message["content"];
    if (content.is_string()) return content;
    std::string words;
    for (const server::Json& part : content) words += part.value("text", "");
    return words;
}

bool has_pictures(const server::Json& request) {
    const auto shows_one = [](const server::Json& message) {
        return message.contains("content") &&
               std::ranges::any_of(message["content"],
                                   [](const server::Json& part) { return part.contains("image_url"); });
    };
    return request.contains("messages") && std::ranges::any_of(request["messages"], shows_one);
}

}  // namespace reprise::cli
