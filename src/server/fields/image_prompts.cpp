#include "server/fields/image_prompts.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <string_view>
#include <vector>

#include "server/fields/image_reader.h"
#include "server/fields/prompt_fields.h"

namespace reprise::server {
namespace {

/// An image, and the range of its placeholder in the text.
struct Placeholder {
    size_t begin;
    size_t end;
    Field source;
};

std::vector<Placeholder> mentions_of(std::string_view tag, std::string_view text, const Field& source) {
    std::vector<Placeholder> mentions;
    for (size_t at = text.find(tag); at != std::string_view::npos; at = text.find(tag, at + tag.size()))
        mentions.push_back({at, at + tag.size(), source});
    return mentions;
}

/// Each marker stands for the next image.
std::vector<Placeholder> by_marker(const Field& text, std::span<const Field> sources,
                                   const std::string& marker) {
    std::vector<Placeholder> mentions = mentions_of(marker, text.string(), text);
    if (mentions.size() != sources.size()) {
        text.refuse(fmt::format("must have the marker {} once for each image, but has {} for {}", marker,
                                mentions.size(), sources.size()));
    }
    for (size_t i = 0; i < mentions.size(); ++i) mentions[i].source = sources[i];
    return mentions;
}

/// An image that the text does not name goes before it.
std::vector<Placeholder> by_id(const Field& text, std::span<const Field> entries) {
    std::vector<Placeholder> mentions;
    std::map<int64_t, size_t> uses;
    for (size_t i = 0; i < entries.size(); ++i) {
        const int64_t id = entries[i]["id"] ? entries[i]["id"].integer() : static_cast<int64_t>(i);
        if (++uses[id] > 1) entries[i]["id"].refuse("is that of another image: give each its own");
        const std::vector<Placeholder> named =
            mentions_of(fmt::format("[img-{}]", id), text.string(), entries[i]["data"]);
        mentions.append_range(named);
        if (named.empty()) mentions.push_back({0, 0, entries[i]["data"]});
    }
    std::ranges::stable_sort(mentions, {}, &Placeholder::end);
    return mentions;
}

std::vector<Placeholder> from_image_data(const Field& text, const Field& image_data,
                                         const std::string& marker) {
    constexpr size_t kMaxEntries = 256;  // Each costs a search of the text.
    const std::vector<Field> entries = image_data.elements();
    if (entries.size() > kMaxEntries)
        image_data.refuse(fmt::format("lists more than {} images", kMaxEntries));
    if (!text.string().contains(marker)) return by_id(text, entries);
    std::vector<Field> sources;
    sources.reserve(entries.size());
    for (const Field& entry : entries) sources.push_back(entry["data"]);
    return by_marker(text, sources, marker);
}

}  // namespace

chat::Prompt read_prompt_with_images(const Field& prompt, const Field& image_data,
                                     std::span<const chat::PromptDocument> documents,
                                     const app::LoadedModel& loaded) {
    const model::Vocabulary& vocabulary = loaded.model.vocabulary();
    const Field text = prompt.is_object() ? prompt["prompt_string"] : prompt;
    const bool has_own = prompt.is_object() && !prompt["multimodal_data"].is_blank();
    if (!has_own && image_data.is_blank()) return read_prompt(text, documents, vocabulary);
    if (has_own && !image_data.is_blank()) image_data.refuse("cannot go with `multimodal_data`: give one");

    const std::string& marker = loaded.images.marker;
    const std::vector<Placeholder> mentions =
        has_own ? by_marker(text, prompt["multimodal_data"].elements(), marker)
                : from_image_data(text, image_data, marker);
    chat::Rendering rendering = chat::render_completion(text.string(), documents);
    const size_t start = rendering.text.size() - text.string().size();
    ImageReader reader(loaded);
    for (const auto& [begin, end, source] : mentions)
        rendering.images.push_back({.range = {start + begin, start + end}, .image = reader.read(source)});
    return chat::tokenize(vocabulary, rendering);
}

}  // namespace reprise::server
