#include "extractor/pdf/page.h"

#include <unicode/normalizer2.h>
#include <unicode/ubidi.h>
#include <unicode/uchar.h>
#include <unicode/unistr.h>

#include <cmath>
#include <map>
#include <utility>

#include "extractor/writer.h"

namespace reprise::extractor {
namespace {

double baseline(const Phrase& phrase) {
    constexpr double kDescent = 0.22;
    return phrase.y.high - kDescent * phrase.y.size();
}

bool is_on_one_line(const Phrase& first, const Phrase& second) {
    return std::abs(first.y.middle() - second.y.middle()) < 0.6 * std::max(first.y.size(), second.y.size());
}

/// Whether the word at `index` belongs to the phrase of the one before.
bool continues(std::span<const Phrase> words, size_t index) {
    const auto gap_before = [&](size_t i) {
        return i > 0 && i < words.size() ? words[i].x.low - words[i - 1].x.high : 0;
    };
    const Phrase& last = words[index - 1];
    const double height = std::max(last.y.size(), words[index].y.size());
    const double gap = gap_before(index);
    if (!is_on_one_line(last, words[index]) || gap < -height) return false;
    if (!last.has_space_after) return gap < 0.35 * height;
    // The gaps of a justified line can be as wide as those between cells, but they are all alike.
    const bool is_justified =
        std::min(std::abs(gap - gap_before(index - 1)), std::abs(gap - gap_before(index + 1))) < 0.02 * gap;
    const bool is_prose = words[index].text.front() >= 'a' && words[index].text.front() <= 'z';
    return gap < (is_justified && is_prose ? 1.5 : 0.9) * height;
}

Style::Script script_beside(const Phrase& word, const Phrase& largest) {
    const double rise = (baseline(largest) - baseline(word)) / largest.font_size;
    if (word.font_size >= 0.85 * largest.font_size) return Style::Script::normal;
    if (rise > 0.15) return Style::Script::raised;
    return rise < -0.08 ? Style::Script::lowered : Style::Script::normal;
}

/// Puts Hebrew and Arabic in the order in which they are read, and spells out ligatures and letters' forms.
std::string as_typed(const std::string& drawn) {
    icu::UnicodeString text = icu::UnicodeString::fromUTF8(drawn);
    UErrorCode status = U_ZERO_ERROR;
    int32_t leftward = 0;
    int32_t rightward = 0;
    for (int32_t i = 0; i < text.length(); ++i) {
        const UCharDirection direction = u_charDirection(text[i]);
        leftward += direction == U_RIGHT_TO_LEFT || direction == U_RIGHT_TO_LEFT_ARABIC ? 1 : 0;
        rightward += direction == U_LEFT_TO_RIGHT ? 1 : 0;
    }
    if (leftward > 0) {
        const icu::LocalUBiDiPointer bidi(ubidi_open());
        ubidi_setReorderingMode(bidi.getAlias(), UBIDI_REORDER_INVERSE_LIKE_DIRECT);
        ubidi_setPara(bidi.getAlias(), text.getBuffer(), text.length(), leftward > rightward ? 1 : 0, nullptr,
                      &status);
        std::u16string ordered(static_cast<size_t>(text.length()), u' ');
        ubidi_writeReordered(bidi.getAlias(), ordered.data(), text.length(), UBIDI_DO_MIRRORING, &status);
        text = icu::UnicodeString(ordered.data(), text.length());
    }
    for (int32_t i = text.length() - 1; i >= 0; --i) {
        // Fonts map their hyphen to the soft one, and Chinese characters to the radicals that look the same.
        if (text[i] == 0xAD) text.setCharAt(i, u'-');
        if ((text[i] >= 0xFB00 && text[i] < 0xFE00) || (text[i] >= 0xFE70 && text[i] < 0xFEFF) ||
            (text[i] >= 0x2F00 && text[i] < 0x2FE0))
            text.replace(
                i, 1,
                icu::Normalizer2::getNFKCInstance(status)->normalize(icu::UnicodeString(text[i]), status));
    }
    std::string typed;
    return text.toUTF8String(typed);
}

Phrase join_words(std::span<const Phrase> words) {
    const Phrase& largest = *std::ranges::max_element(words, {}, &Phrase::font_size);
    Writer out;
    for (size_t i = 0; i < words.size(); ++i) {
        if (i > 0 &&
            (words[i - 1].has_space_after || words[i].x.low - words[i - 1].x.high > 0.15 * largest.y.size()))
            out.words(" ");
        out.write(words[i].text, {.script = script_beside(words[i], largest)});
    }
    return {.text = as_typed(out.take()),
            .x = {words.front().x.low, words.back().x.high},
            .y = largest.y,
            .font_size = largest.font_size};
}

std::vector<Phrase> phrases_of(std::span<const Phrase> words) {
    std::vector<Phrase> phrases;
    while (!words.empty()) {
        size_t count = 1;
        while (count < words.size() && continues(words, count)) ++count;
        phrases.push_back(join_words(words.first(count)));
        words = words.subspan(count);
    }
    return phrases;
}

/// The size of most of the text.
double body_font_size(std::span<const Phrase> phrases) {
    std::map<double, size_t> bytes{{0, 0}};
    for (const Phrase& phrase : phrases) bytes[std::round(phrase.font_size)] += phrase.text.size();
    return std::ranges::max_element(bytes, {}, [](const auto& entry) { return entry.second; })->first;
}

void write_phrase(const Phrase& phrase, const Phrase* previous, double body_size, Writer& out) {
    const auto is_heading = [&](const Phrase& line) {
        return body_size > 0 && line.font_size >= 1.25 * body_size && line.text.size() > 3;
    };
    const double step = previous == nullptr ? -1 : (phrase.y.low - previous->y.low) / previous->y.size();
    const bool is_next_line = step > 0 && step < 1.7 && is_heading(*previous) == is_heading(phrase);
    if (previous != nullptr && is_on_one_line(*previous, phrase)) {
        phrase.x.low - previous->x.high > 1.5 * phrase.y.size() ? out.write("\t") : out.words(" ");
    } else if (is_next_line && is_heading(phrase) && phrase.font_size == previous->font_size) {
        out.words(" ");
    } else if (is_next_line && !is_heading(phrase)) {
        out.end_line();
    } else {
        is_heading(phrase) ? out.mark_heading(1) : out.end_paragraph();
    }
    out.write(phrase.text);
}

}  // namespace

std::string lay_out_page(std::span<const Phrase> words, TableFinder& finder) {
    const std::vector<Phrase> phrases = phrases_of(words);
    std::vector<Table> tables = finder.find(phrases);
    std::map<const Phrase*, Table*> table_of;
    for (Table& table : tables) {
        for (const Phrase* phrase : table.phrases) table_of[phrase] = &table;
    }
    const double body_size = body_font_size(phrases);
    Writer out;
    const Phrase* previous = nullptr;
    for (const Phrase& phrase : phrases) {
        const auto found = table_of.find(&phrase);
        if (found == table_of.end()) {
            write_phrase(phrase, std::exchange(previous, &phrase), body_size, out);
        } else if (!found->second->rows.empty()) {
            // A table stands where its first phrase is read.
            out.end_paragraph();
            for (const std::vector<std::string>& row : std::exchange(found->second->rows, {})) out.row(row);
            previous = nullptr;
        }
    }
    return out.take();
}

}  // namespace reprise::extractor
