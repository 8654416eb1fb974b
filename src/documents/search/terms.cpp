#include "documents/search/terms.h"

#include <unicode/bytestream.h>
#include <unicode/normalizer2.h>
#include <unicode/uchar.h>
#include <unicode/uscript.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <array>

#include "documents/search/segmenter.h"

namespace reprise::documents {
namespace {

/// Raise it with any change to the results of this file.
constexpr int kTermsRevision = 1;

constexpr size_t kShortestStem = 3;
constexpr size_t kLongestStem = 5;

/// How a run of such characters is divided into words.
enum class Writing : uint8_t { separator, spaced, ideographic, unspaced };

bool is_ascii_point(char32_t point) {
    return point < 0x80;
}

bool is_combining(char32_t point) {
    return (U_GET_GC_MASK(static_cast<UChar32>(point)) & U_GC_M_MASK) != 0;
}

/// A combining mark belongs with the character before it, whose writing is `before`.
Writing writing_of(char32_t point, Writing before) {
    const auto code = static_cast<UChar32>(point);
    if (u_isalnum(code) == 0 && u_isUAlphabetic(code) == 0)
        return is_combining(point) ? before : Writing::separator;
    if (is_ascii_point(point) || u_isdigit(code) != 0) return Writing::spaced;
    if (u_getIntPropertyValue(code, UCHAR_LINE_BREAK) == U_LB_COMPLEX_CONTEXT) return Writing::unspaced;
    constexpr std::array kScripts{USCRIPT_HAN, USCRIPT_HIRAGANA, USCRIPT_KATAKANA, USCRIPT_HANGUL};
    const auto has_it = [code](UScriptCode script) { return uscript_hasScript(code, script) != 0; };
    return std::ranges::any_of(kScripts, has_it) ? Writing::ideographic : Writing::spaced;
}

/// Decodes the code point at `offset`, and moves past it.
char32_t take_code_point(std::string_view text, size_t& offset) {
    UChar32 point = 0;
    // NOLINTNEXTLINE(bugprone-inc-dec-in-conditions,readability-*): it is ICU's macro.
    U8_NEXT_OR_FFFD(text.data(), offset, text.size(), point);
    return static_cast<char32_t>(point);
}

std::u32string code_points_in(std::string_view text) {
    std::u32string points;
    for (size_t offset = 0; offset < text.size();) points += take_code_point(text, offset);
    return points;
}

std::string case_folded(std::string_view text, UNormalization2Mode mode) {
    UErrorCode status = U_ZERO_ERROR;
    const icu::Normalizer2* normalizer = icu::Normalizer2::getInstance(nullptr, "nfkc_cf", mode, status);
    require_icu_success(status);
    std::string folded;
    icu::StringByteSink sink(&folded);
    normalizer->normalizeUTF8(0, {text.data(), static_cast<int32_t>(text.size())}, sink, nullptr, status);
    require_icu_success(status);
    return folded;
}

/// Accents, the points of Hebrew and Arabic, and Arabic's tatweel. Indic vowel signs are never left out.
bool is_optional_mark(char32_t point) {
    return point == U'\u0640' || (point >= U'\u0300' && point <= U'\u06FF' && is_combining(point));
}

/// For letters that people type in place of one another, and that Unicode does not decompose.
char32_t plain_letter(char32_t point) {
    constexpr std::u32string_view kLetters = U"ıłøđħ\u0629\u0649\u06CC\u06A9";
    constexpr std::u32string_view kPlainLetters = U"ilodh\u0647\u064A\u064A\u0643";
    const size_t index = kLetters.find(point);
    return index == std::u32string_view::npos ? point : kPlainLetters[index];
}

/// Arabic joins "and", "the" and some prepositions to the next word.
std::u32string_view without_article(std::u32string_view word) {
    constexpr auto kArticles =
        std::to_array<std::u32string_view>({U"\u0628\u0627\u0644", U"\u0643\u0627\u0644",
                                            U"\u0641\u0627\u0644", U"\u0627\u0644", U"\u0644\u0644"});
    if (word.size() > kShortestStem && word.starts_with(U'\u0648')) word.remove_prefix(1);
    for (const std::u32string_view article : kArticles) {
        if (word.size() >= article.size() + 2 && word.starts_with(article))
            return word.substr(article.size());
    }
    return word;
}

Word word_from(std::string_view spelling) {
    std::u32string text = code_points_in(spelling);
    if (std::ranges::all_of(text, is_ascii_point)) return {.text = text, .plain = text};
    std::u32string plain = code_points_in(case_folded(spelling, UNORM2_DECOMPOSE));
    std::erase_if(plain, is_optional_mark);
    std::ranges::transform(plain, plain.begin(), plain_letter);
    return {.text = text, .plain = plain.empty() ? text : std::u32string(without_article(plain))};
}

void add_words(std::string_view run, Writing writing, std::vector<Word>& words) {
    if (writing == Writing::spaced) {
        words.push_back(word_from(run));
    } else if (writing == Writing::unspaced) {
        size_t start = 0;
        for (const size_t end : segment_ends(run, Segment::word)) {
            words.push_back(word_from(run.substr(start, end - start)));
            start = end;
        }
    } else if (writing == Writing::ideographic) {
        const std::u32string points = code_points_in(run);
        for (size_t i = 0; i < points.size(); ++i) {
            words.emplace_back(points.substr(i, 1), points.substr(i, 1));
            if (i + 1 < points.size()) words.emplace_back(points.substr(i, 2), points.substr(i, 2));
        }
    }
}

}  // namespace

std::u32string_view Word::stem() const {
    constexpr std::u32string_view kVowels = U"aeiouyаеиоуыэюяьαεηιουω";
    std::u32string_view rest = plain;
    // A number or a code has no inflections, and its last characters matter most.
    if (std::ranges::any_of(rest, [](char32_t point) { return u_isdigit(static_cast<UChar32>(point)) != 0; }))
        return rest;
    if (rest.size() > kShortestStem && rest.ends_with(U's') && !rest.ends_with(U"ss")) rest.remove_suffix(1);
    rest = rest.substr(0, kLongestStem);
    while (rest.size() > kShortestStem && (kVowels.contains(rest.back()) || is_combining(rest.back())))
        rest.remove_suffix(1);
    return rest;
}

bool Word::resembles(const Word& other) const {
    const auto common = static_cast<size_t>(std::ranges::mismatch(plain, other.plain).in1 - plain.begin());
    const auto [shorter, longer] = std::minmax({plain.size(), other.plain.size()});
    return (common + 1 >= shorter || 3 * common >= 2 * longer) && stem() == other.stem();
}

std::vector<Word> words_of(std::string_view text) {
    const std::string folded = case_folded(text, UNORM2_COMPOSE);
    const std::string_view all = folded;
    std::vector<Word> words;
    Writing current = Writing::separator;
    size_t start = 0;
    for (size_t next = 0; next < all.size();) {
        const size_t offset = next;
        const Writing writing = writing_of(take_code_point(all, next), current);
        if (writing == current) continue;
        add_words(all.substr(start, offset - start), current, words);
        start = offset;
        current = writing;
    }
    add_words(all.substr(start), current, words);
    return words;
}

std::vector<std::string> terms_of(std::string_view text) {
    std::vector<std::string> terms;
    for (const Word& word : words_of(text)) {
        icu::UnicodeString stem;
        for (const char32_t point : word.stem()) stem.append(static_cast<UChar32>(point));
        stem.toUTF8String(terms.emplace_back());
    }
    return terms;
}

bool starts_with_capital(std::string_view text) {
    size_t offset = 0;
    return !text.empty() && u_isupper(static_cast<UChar32>(take_code_point(text, offset))) != 0;
}

int terms_revision() {
    return kTermsRevision * 1000 + U_ICU_VERSION_MAJOR_NUM;
}

}  // namespace reprise::documents
