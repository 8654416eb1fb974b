#include "server/fields/limits.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"

namespace reprise::server {

void refuse_total(const Field& field, std::string_view problem) {
    throw TotalExceeded(ErrorKind::invalid, fmt::format("`{}` {}", field.name(), problem));
}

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

void limit_text(const Field& field, size_t bytes) {
    if (bytes > kMaxPromptBytes)
        field.refuse(fmt::format("holds more than {} MiB of text: send it in parts", kMaxPromptBytes / kMiB));
}

void limit_tokens(const Field& field, size_t tokens) {
    constexpr size_t kMaxTokens = 4'194'304;
    if (tokens > kMaxTokens)
        field.refuse(fmt::format("comes to more than {} tokens in all: send fewer at once", kMaxTokens));
}

}  // namespace reprise::server
