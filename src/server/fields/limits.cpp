#include "server/fields/limits.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/utf8.h"

namespace reprise::server {

std::vector<Field> at_most(size_t most, const Field& list) {
    std::vector<Field> elements = list.elements();
    if (elements.size() > most) list.refuse(fmt::format("has more than {} entries: give fewer", most));
    return elements;
}

const std::string& read_phrase(const Field& field) {
    if (field.string().size() > kMaxPhraseBytes)
        field.refuse(fmt::format("is longer than {} bytes: shorten it", kMaxPhraseBytes));
    return field.string();
}

std::vector<std::string> read_phrases(const Field& field, size_t most) {
    if (field.is_string()) return {read_phrase(field)};
    if (field.is_array()) std::ranges::for_each(at_most(most, field), read_phrase);
    return field.strings();
}

size_t bytes_of(std::span<const std::string_view> texts) {
    size_t bytes = 0;
    for (const std::string_view text : texts) bytes += text.size();
    return bytes;
}

void limit_text(const Field& field, size_t bytes) {
    if (bytes > kMaxPromptBytes)
        field.refuse(fmt::format("holds more than {} MiB of text: send it in parts", kMaxPromptBytes / kMiB));
}

void limit_tokens(const Field& field, size_t tokens) {
    constexpr size_t kMaxTokens = 4'194'304;
    if (tokens > kMaxTokens)
        field.refuse(fmt::format("comes to more than {} tokens in all: send fewer at once", kMaxTokens));
}

std::optional<size_t> estimate_excess(const model::Vocabulary& vocabulary,
                                      std::span<const std::string_view> texts, size_t room) {
    constexpr size_t kAlwaysCountedBytes = 256 * 1024UZ;
    constexpr size_t kMaxBytesPerToken = 6;  // In all but the most repetitive texts.
    constexpr size_t kSampleBytes = 32 * 1024UZ;
    const size_t bytes = bytes_of(texts);
    if (bytes <= std::max(kAlwaysCountedBytes, kMaxBytesPerToken * room)) return std::nullopt;

    size_t sampled = 0;
    size_t tokens = 0;
    for (std::string_view text : texts) {
        while (!text.empty()) {
            std::string_view sample = text.substr(0, kSampleBytes);
            if (sample.size() < text.size()) sample.remove_suffix(utf8::unfinished_tail(sample));
            text.remove_prefix(sample.size());
            sampled += sample.size();
            tokens += std::max(vocabulary.tokenize_prompt(sample, {}).size(), 1UZ) - 1;  // Less any BOS.
            // The margin is for the words that the samples cut in two.
            if (tokens > room + room / 8) return tokens * bytes / sampled;
        }
    }
    return std::nullopt;
}

void require_room(const model::Vocabulary& vocabulary, std::span<const std::string_view> texts,
                  size_t context) {
    if (const std::optional<size_t> tokens = estimate_excess(vocabulary, texts, context))
        throw ContextOverflow(*tokens, context);
}

}  // namespace reprise::server
