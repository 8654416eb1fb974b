#include "documents/search/segmenter.h"

#include <fmt/format.h>
#include <unicode/ubrk.h>
#include <unicode/utext.h>

#include <array>
#include <utility>

#include "base/error.h"

namespace reprise::documents {

std::vector<size_t> segment_ends(std::string_view text, Segment kind) {
    // With this keyword, a sentence does not end at an abbreviation such as "Mr."
    constexpr const char* kLocale = "en@ss=standard";
    constexpr std::array kTypes{UBRK_CHARACTER, UBRK_WORD, UBRK_SENTENCE};
    thread_local std::array<icu::LocalUBreakIteratorPointer, kTypes.size()> iterators;

    UErrorCode status = U_ZERO_ERROR;
    icu::LocalUBreakIteratorPointer& iterator = iterators.at(std::to_underlying(kind));
    if (iterator.getAlias() == nullptr)
        iterator.adoptInstead(ubrk_open(kTypes.at(std::to_underlying(kind)), kLocale, nullptr, 0, &status));
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size follows.
    const icu::LocalUTextPointer source(utext_openUTF8(nullptr, text.data(), std::ssize(text), &status));
    require_icu_success(status);
    ubrk_setUText(iterator.getAlias(), source.getAlias(), &status);
    require_icu_success(status);

    std::vector<size_t> ends;
    for (int32_t end = 0; (end = ubrk_next(iterator.getAlias())) != UBRK_DONE;)
        ends.push_back(static_cast<size_t>(end));
    return ends;
}

void require_icu_success(int status) {
    if (status > U_ZERO_ERROR)
        throw Error(ErrorKind::internal,
                    fmt::format("ICU failed with {}", u_errorName(static_cast<UErrorCode>(status))));
}

}  // namespace reprise::documents
