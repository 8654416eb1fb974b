#include "model/tokenizer/charsmap.h"

#include <fmt/format.h>
#include <unicode/ubrk.h>
#include <unicode/utext.h>
#include <span>

#include <cstring>

#include "base/base64.h"
#include "base/error.h"
#include "base/utf8.h"
#include "model/tokenizer/unicode.h"

namespace reprise::tokenizer {
namespace {

/// A unit of a darts-clone double array.
struct Unit {
    uint32_t bits;

    [[nodiscard]] uint32_t label() const { return bits & 0x800000FFU; }
    [[nodiscard]] bool has_leaf() const { return (bits & 0x100U) != 0; }
    [[nodiscard]] uint32_t offset() const { return (bits >> 10U) << ((bits & 0x200U) != 0 ? 8U : 0U); }
    [[nodiscard]] uint32_t value() const { return bits & 0x7FFFFFFFU; }
};

void for_each_grapheme(std::string_view text, const auto& visit) {
    UErrorCode status = U_ZERO_ERROR;
    const std::span bytes(text);
    const icu::LocalUTextPointer source(utext_openUTF8(nullptr, bytes.data(), std::ssize(bytes), &status));
    const icu::LocalUBreakIteratorPointer breaks(ubrk_open(UBRK_CHARACTER, "", nullptr, 0, &status));
    if (U_SUCCESS(status) != 0) ubrk_setUText(breaks.getAlias(), source.getAlias(), &status);
    if (U_FAILURE(status) != 0)
        throw Error(ErrorKind::internal, fmt::format("ICU cannot split text: {}", u_errorName(status)));
    for (TextRange grapheme; grapheme.end < text.size();) {
        grapheme = {.begin = grapheme.end, .end = static_cast<size_t>(ubrk_next(breaks.getAlias()))};
        visit(grapheme);
    }
}

}  // namespace

std::optional<Charsmap> Charsmap::parse(std::string_view encoded) {
    const std::string table = base64::decode(encoded).value_or("");
    uint32_t trie_bytes = 0;
    if (table.size() < sizeof trie_bytes) return std::nullopt;
    std::memcpy(&trie_bytes, table.data(), sizeof trie_bytes);
    if (trie_bytes < sizeof(Unit) || trie_bytes > table.size() - sizeof trie_bytes) return std::nullopt;

    Charsmap charsmap;
    charsmap.units_.resize(trie_bytes / sizeof(Unit));
    std::memcpy(charsmap.units_.data(), &table[sizeof trie_bytes], charsmap.units_.size() * sizeof(Unit));
    charsmap.replacements_ = table.substr(sizeof trie_bytes + trie_bytes);
    if (!utf8::is_valid(charsmap.replacements_)) return std::nullopt;
    return charsmap;
}

std::optional<std::string_view> Charsmap::find(std::string_view text) const {
    size_t node = Unit{units_.front()}.offset();
    for (const char character : text) {
        const auto byte = static_cast<uint8_t>(character);
        node ^= byte;
        if (byte == 0 || node >= units_.size()) break;
        const Unit unit{units_[node]};
        node ^= unit.offset();
        if (unit.label() != byte || node >= units_.size()) break;
        if (!unit.has_leaf()) continue;
        const size_t start = Unit{units_[node]}.value();
        if (start >= replacements_.size()) break;
        return &replacements_[start];
    }
    return std::nullopt;
}

void Charsmap::apply(EditedText& text) const {
    constexpr size_t kLongestWholeGrapheme = 5;
    const std::string_view source = text.view();
    // What is dropped from the very start counts as part of the next replacement, so that Metaspace still
    // takes that for the start of the text.
    size_t done = 0;
    const auto put = [&](TextRange range, std::optional<std::string_view> replacement) {
        if (done == 0 && replacement == "" && range.end < source.size()) return;
        if (replacement || done < range.begin)
            text.replace({.begin = done, .end = range.end}, replacement.value_or(range.of(source)));
        done = range.end;
    };
    for_each_grapheme(source, [&](TextRange grapheme) {
        // A short grapheme is replaced whole, even if only its start is in the table.
        if (const auto whole = grapheme.end - grapheme.begin <= kLongestWholeGrapheme
                                   ? find(grapheme.of(source))
                                   : std::nullopt) {
            put(grapheme, whole);
            return;
        }
        for (TextRange part{.end = grapheme.begin}; part.end < grapheme.end;) {
            part = {.begin = part.end, .end = part.end + character_at(source, part.end).bytes};
            put(part, find(part.of(source)));
        }
    });
}

}  // namespace reprise::tokenizer
