#include <fmt/format.h>

#include <array>
#include <initializer_list>

#include "base/error.h"
#include "base/log.h"
#include "cli/flags/flag_groups.h"
#include "cli/flags/flag_values.h"

namespace reprise::cli {
namespace {

using Value = std::string_view;

/// llama.cpp multiplies it by a token's pixels, in 32 bits.
constexpr int32_t kMaxImageTokens = 65536;

std::filesystem::path parse_folder(Value value) {
    std::error_code ignored;
    if (std::filesystem::is_directory(value, ignored)) return value;
    throw Error(ErrorKind::invalid, fmt::format("must be a folder, not {:?}", value));
}

constexpr Command kSeeing = Command::serve | Command::ask | Command::chat | Command::warm;

constexpr auto kImageFlags = std::to_array<Flag>({
    {"-mm, --mmproj", "FILE",
     "The model's projector, for images (default: the repository's, or the imported one)",
     [](Options& to, Value value) { to.runtime.projector.file = parse_text(value); }, kSeeing},
    {"--mmproj-auto", "", "Use the projector that comes with the model (the default)",
     [](Options& to, Value value) { to.uses_projector = parse_switch(value); }, kSeeing},
    {"--no-mmproj-auto, --no-mmproj", "", "Use no projector",
     [](Options& to, Value value) { to.uses_projector = !parse_switch(value); }, kSeeing},
    {"--mmproj-offload", "", "Run the projector on the GPU if the model is there (the default)",
     [](Options& to, Value value) { to.runtime.projector.follows_model_to_gpu = parse_switch(value); },
     kSeeing},
    {"--no-mmproj-offload", "", "Run it on the CPU",
     [](Options& to, Value value) { to.runtime.projector.follows_model_to_gpu = !parse_switch(value); },
     kSeeing},
    {"--image-min-tokens", "N", "The fewest tokens of an image, where they vary (default: the projector's)",
     [](Options& to, Value value) {
         to.runtime.projector.min_tokens = parse_count_or_auto(value, kMaxImageTokens).value_or(0);
     },
     kSeeing},
    {"--image-max-tokens", "N", "The most tokens of an image, where they vary (default: the projector's)",
     [](Options& to, Value value) {
         to.runtime.projector.max_tokens = parse_count_or_auto(value, kMaxImageTokens).value_or(0);
     },
     kSeeing},
    {"--image-urls", "", "Fetch the http and https URLs that requests give for images",
     [](Options& to, Value value) { to.images.fetches_urls = parse_switch(value); }, Command::serve},
    {"--image-url-timeout", "SECONDS", "The longest that such a fetch may take (default: 10)",
     [](Options& to, Value value) {
         to.images.url_timeout = std::chrono::seconds(parse_integer(value, 1, 600));
     },
     Command::serve},
    {"--media-path", "DIR", "The folder in which requests may name images by file:// URLs (default: none)",
     [](Options& to, Value value) { to.images.folder = parse_folder(value); }, Command::serve},
    {"--media-marker", "TEXT", "What stands for an image in a raw prompt (default: <__media__>)",
     [](Options& to, Value value) { to.images.marker = parse_text(value); }, Command::serve,
     "LLAMA_MEDIA_MARKER"},
});

}  // namespace

std::span<const Flag> image_flags() {
    return kImageFlags;
}

void warn_of_unused_image_flags(const Options& options, const model::Projector* projector) {
    if (!is_among(options.command, Command::serve | Command::check)) return;
    const auto report = [&](std::initializer_list<const char*> flags, std::string_view reason) {
        for (const char* flag : flags) {
            if (options.given.contains(flag)) log::warning("{} has no effect, as {}", flag, reason);
        }
    };
    if (projector == nullptr) {
        report(
            {"--mmproj", "--mmproj-offload", "--no-mmproj-offload", "--image-min-tokens",
             "--image-max-tokens", "--image-urls", "--image-url-timeout", "--media-path", "--media-marker"},
            options.uses_projector ? "there is no projector" : "--no-mmproj turns images off");
    } else if (!options.images.fetches_urls) {
        report({"--image-url-timeout"}, "--image-urls is off");
    }
}

}  // namespace reprise::cli
