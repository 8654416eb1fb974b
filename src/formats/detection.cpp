#include "formats/detection.h"

#include <uchardet/uchardet.h>
#include <unicode/regex.h>
#include <unicode/ucsdet.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <ranges>
#include <span>
#include <vector>

#include "formats/encoding.h"

namespace reprise::formats {
namespace {

/// What a wrong encoding leaves behind, and a writer hardly ever does.
constexpr std::string_view kGarbled = R"((?x)
      [\x80-\x9F\p{Co}\p{Cn}]
    | \p{L} [[\p{S}\p{P}\p{No}\p{Lm}]--[\p{ASCII}’–—…«»´·•\u3000-\uFFFF]]+ \p{L}       # a sign within a word
    | [[\p{S}\p{P}\p{No}\p{Lm}]--[\p{ASCII}‘’“”„‚–—…«»´·•¿¡\u3000-\uFFFF]] [\p{Latin}--\p{ASCII}]
    | [\p{Latin}--\p{ASCII}] [[\p{S}\p{P}\p{No}\p{Lm}]--[\p{ASCII}‘’“”–—…«»´·•®™\u3000-\uFFFF]]
    | [[\p{S}\p{P}\p{No}\p{Lm}]--[\p{ASCII}‘’“”–—…«»´·•\u3000-\uFFFF]]{3}
    | [\p{Latin}--\p{ASCII}]{4}
    | \p{Ll} [\p{Lu}--\p{ASCII}]
    | [A-Za-z] [\p{Greek}\p{Cyrillic}\p{Hebrew}\p{Arabic}\p{Thai}]+ [A-Za-z]
)";

/// What Windows-1252 holds beyond punctuation and the accents that other encodings seldom put there, or a
/// sign where a letter of another encoding would be.
constexpr std::string_view kBeyondWestern = R"((?x)
      (?! [àèìòùÈ] \b ) [^\p{ASCII}\u00A0€£§°©®™½±µ‘’“”«»•…–—áéíóúäïöüßçñÉÄÖÜ]
    | \p{L} [–—] \p{L}
    | \p{Ll} ’ (?! (s|t|d|m|re|ve|ll) \b ) \p{L}
)";

/// The lines that are not plain ASCII, since only those tell encodings apart.
std::string telling_lines(std::string_view bytes) {
    constexpr size_t kSampleBytes = 64 * 1024UZ;
    constexpr ptrdiff_t kLeadBytes = 200;
    std::string sample;
    for (const auto line : std::views::split(bytes, '\n')) {
        const auto* first =
            std::ranges::find_if(line, [](uint8_t byte) { return byte >= 0x80 || byte == '\x1B'; });
        if (first == line.end()) continue;
        const std::string_view part(first - std::min(first - line.begin(), kLeadBytes), line.end());
        sample.append(part.substr(0, kSampleBytes)) += '\n';
        if (sample.size() >= kSampleBytes) break;
    }
    return sample;
}

size_t count_matches(std::string_view pattern, const std::string& text) {
    UErrorCode status = U_ZERO_ERROR;
    const icu::UnicodeString sample = icu::UnicodeString::fromUTF8(telling_lines(text));
    icu::RegexMatcher matcher(icu::UnicodeString::fromUTF8(pattern), sample, 0, status);
    size_t count = 0;
    while (matcher.find(status) != 0) ++count;
    return count;
}

/// Nothing if more than one in twenty of the words that depend on the encoding come out garbled.
std::optional<std::string> plausible_text(std::string_view bytes, std::string_view encoding) {
    std::optional<std::string> text = to_utf8(bytes, encoding);
    if (text && 20 * count_matches(kGarbled, *text) > count_matches(R"(\P{ASCII}\S*)", *text))
        return std::nullopt;
    return text;
}

struct IcuGuess {
    std::string encoding;
    int32_t confidence = 0;  ///< Up to 100.
};

/// The likeliest comes first.
std::vector<IcuGuess> guesses_of_icu(std::string_view sample) {
    UErrorCode status = U_ZERO_ERROR;
    const icu::LocalUCharsetDetectorPointer detector(ucsdet_open(&status));
    ucsdet_setText(detector.getAlias(), sample.data(), static_cast<int32_t>(sample.size()), &status);
    int32_t count = 0;
    const UCharsetMatch** matches = ucsdet_detectAll(detector.getAlias(), &count, &status);
    std::vector<IcuGuess> guesses;
    for (const UCharsetMatch* match : std::span(matches, static_cast<size_t>(count)))
        guesses.emplace_back(ucsdet_getName(match, &status), ucsdet_getConfidence(match, &status));
    return guesses;
}

std::string guess_of_uchardet(std::string_view sample) {
    const std::unique_ptr<uchardet, void (*)(uchardet_t)> detector(uchardet_new(), uchardet_delete);
    uchardet_handle_data(detector.get(), sample.data(), sample.size());
    uchardet_data_end(detector.get());
    return uchardet_get_charset(detector.get());
}

}  // namespace

std::string detect_wide_encoding(std::string_view bytes) {
    // ICU gives 10 to any bytes, and 10 more for each of the first characters that is ASCII in UTF-16.
    constexpr int32_t kMinConfidence = 30;
    for (const auto& [encoding, confidence] : guesses_of_icu(bytes.substr(0, 1024))) {
        if (confidence >= kMinConfidence && encoding.starts_with("UTF-16")) return encoding;
    }
    return {};
}

std::optional<std::string> detect_and_decode(std::string_view bytes) {
    const std::string sample = telling_lines(bytes);
    if (std::optional<std::string> text = plausible_text(bytes, guess_of_uchardet(sample))) {
        // Words of another script than Latin do not come about by chance. Accented letters do.
        if (count_matches(R"([\p{L}--\p{Latin}]{2})", *text) >= 3) return text;
        const std::vector<IcuGuess> second = guesses_of_icu(sample);
        if (!second.empty() && text == to_utf8(bytes, second.front().encoding)) return text;
    }
    // English and Italian give them too little to go by.
    std::optional<std::string> text = plausible_text(bytes, "windows-1252");
    return text && count_matches(kBeyondWestern, *text) == 0 ? text : std::nullopt;
}

}  // namespace reprise::formats
