#include "documents/ids.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <fnmatch.h>
#include <unicode/normalizer2.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <clocale>
#include <ranges>
#include <utility>

#include "base/error.h"
#include "base/utf8.h"

namespace reprise::documents {
namespace {

constexpr size_t kMaxIdBytes = 255;
constexpr size_t kMaxGlobBytes = 1024;

std::string in_nfc(std::string_view name) {
    if (is_ascii(name)) return std::string(name);
    UErrorCode status = U_ZERO_ERROR;
    std::string normal;
    icu::StringByteSink<std::string> sink(&normal);
    icu::Normalizer2::getNFCInstance(status)->normalizeUTF8(/*options=*/0, name, sink, nullptr, status);
    return normal;
}

/// A name without its case, and with each accent as a character of its own, so that a missing one is one
/// slip.
std::u16string loosely_spelled(std::string_view name) {
    UErrorCode status = U_ZERO_ERROR;
    const icu::UnicodeString spelled = icu::Normalizer2::getNFDInstance(status)->normalize(
        icu::UnicodeString::fromUTF8(name).foldCase(), status);
    return {spelled.getBuffer(), static_cast<size_t>(spelled.length())};
}

/// The Levenshtein distance, or any number above `limit` if it is more.
size_t slips_between(std::u16string_view a, std::u16string_view b, size_t limit) {
    if (a.size() > b.size() + limit || b.size() > a.size() + limit) return limit + 1;
    std::vector<size_t> row(std::from_range, std::views::iota(0UZ, b.size() + 1));
    for (const char16_t letter : a) {
        size_t diagonal = row[0]++;
        for (size_t at = 1; at < row.size(); ++at) {
            const size_t replaced = diagonal + (letter == b[at - 1] ? 0 : 1);
            diagonal = std::exchange(row[at], std::min({replaced, row[at] + 1, row[at - 1] + 1}));
        }
        if (std::ranges::min(row) > limit) return limit + 1;
    }
    return row.back();
}

/// What people call a document: its id or its upload's name, with or without the folders and the extension.
std::vector<std::string_view> names_for(const DocumentInfo& info) {
    std::vector<std::string_view> names;
    for (const std::string_view whole :
         {std::string_view(info.id), std::string_view(info.metadata.filename)}) {
        if (whole.empty()) continue;
        const std::string_view last = whole.substr(whole.rfind('/') + 1);
        const size_t extension = last.size() - std::min(last.rfind('.'), last.size());
        names.insert(names.end(), {whole, last, whole.substr(0, whole.size() - extension),
                                   last.substr(0, last.size() - extension)});
    }
    return names;
}

/// Up to three of the closest, each in quotes.
std::vector<std::string> near_misses(std::string_view name, std::span<const DocumentInfo> documents) {
    constexpr size_t kMaxSuggestions = 3;
    if (name.empty() || name.size() > kMaxGlobBytes) return {};
    const std::string folder = std::string(name) + (name.ends_with('/') ? "" : "/");
    if (std::ranges::any_of(documents, [&](const DocumentInfo& info) { return info.id.starts_with(folder); }))
        return {fmt::format("\"{}*\"", folder)};

    const std::u16string typed = loosely_spelled(name);
    size_t fewest = std::min(typed.size() / 3, 3UZ);
    std::vector<std::string> closest;
    for (const DocumentInfo& info : documents) {
        size_t slips = fewest + 1;
        for (const std::string_view known : names_for(info))
            slips = std::min(slips, slips_between(typed, loosely_spelled(known), fewest));
        if (slips > fewest) continue;
        if (slips < std::exchange(fewest, slips)) closest.clear();
        if (closest.size() == kMaxSuggestions) continue;
        const std::string& upload = info.metadata.filename;
        closest.push_back(fmt::format("\"{}\"{}", info.id, upload.empty() ? "" : " (" + upload + ")"));
    }
    return closest;
}

}  // namespace

void require_valid_id(std::string_view id) {
    const bool has_control =
        std::ranges::any_of(id, [](char byte) { return static_cast<uint8_t>(byte) < ' ' || byte == '\x7F'; });
    if (id.empty() || id.size() > kMaxIdBytes || has_control || !utf8::is_valid(id)) {
        throw Error(ErrorKind::invalid,
                    "a document's id must be 1 to 255 bytes of UTF-8 with no control character");
    }
}

bool is_ascii(std::string_view name) {
    return std::ranges::all_of(name, [](char byte) { return static_cast<uint8_t>(byte) < 0x80; });
}

bool is_glob(std::string_view pattern) {
    return pattern.find_first_of("*?[") != std::string_view::npos;
}

Glob::Glob(std::string_view pattern) : alternatives_(1) {
    constexpr size_t kMaxAlternatives = 16;
    if (pattern.size() > kMaxGlobBytes || pattern.contains('\0'))
        throw Error(ErrorKind::invalid, "a glob must be at most 1,024 bytes, with no NUL");
    const std::string normal = in_nfc(pattern);
    for (const auto [index, part] :
         normal | std::views::split(std::string_view("**/")) | std::views::enumerate) {
        if (index > 0) {
            if (alternatives_.size() == kMaxAlternatives)
                throw Error(ErrorKind::invalid, "a glob may have `**/` at most four times");
            for (const std::string& start : std::vector(alternatives_)) alternatives_.push_back(start + "*/");
        }
        for (std::string& alternative : alternatives_) alternative += std::string_view(part);
    }
}

bool Glob::matches(std::string_view text) const {
    // In the C locale, `?` would be one byte.
    static const locale_t unicode =
        newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);  // NOLINT(misc-misplaced-const)
    const std::string normal = in_nfc(text);
    const locale_t usual = uselocale(unicode);  // NOLINT(misc-misplaced-const)
    const bool is_match = std::ranges::any_of(alternatives_, [&](const std::string& alternative) {
        return fnmatch(alternative.c_str(), normal.c_str(), /*flags=*/0) == 0;
    });
    uselocale(usual);
    return is_match;
}

const DocumentInfo* find_named(std::span<const DocumentInfo> documents, std::string_view name) {
    auto found = std::ranges::find(documents, name, &DocumentInfo::id);
    if (found == documents.end()) {
        found = std::ranges::find(documents, in_nfc(name),
                                  [](const DocumentInfo& info) { return in_nfc(info.id); });
    }
    return found == documents.end() ? nullptr : &*found;
}

std::vector<const DocumentInfo*> find_matching(std::span<const DocumentInfo> documents,
                                               std::string_view pattern) {
    if (const DocumentInfo* named = find_named(documents, pattern)) return {named};
    std::vector<const DocumentInfo*> matches;
    if (!is_glob(pattern)) return matches;
    const Glob glob(pattern);
    for (const DocumentInfo& info : documents) {
        if (glob.matches(info.id)) matches.push_back(&info);
    }
    return matches;
}

void fail_unknown(std::string_view name, std::span<const DocumentInfo> documents) {
    const std::vector<std::string> close = near_misses(name, documents);
    const std::string advice = close.empty() ? "`reprise doc ls` and GET /v1/documents list them"
                                             : fmt::format("did you mean {}?", fmt::join(close, " or "));
    throw Error(ErrorKind::not_found, fmt::format("there is no document \"{}\": {}", name, advice));
}

}  // namespace reprise::documents
