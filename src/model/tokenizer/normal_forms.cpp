// ICU gives the tables, but does not do the work: it orders combining marks by insertion, so a few megabytes
// of them would take minutes.

#include "model/tokenizer/normal_forms.h"

#include <unicode/normalizer2.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <cassert>
#include <string>
#include <vector>

#include "model/tokenizer/unicode.h"

namespace reprise::tokenizer {
namespace {

constexpr uint8_t kNormalizationVersion = 9;

/// Below this, no character decomposes or combines with the one before it.
constexpr char32_t kFirstDecomposable = 0xC0;

struct CodePoint {
    UChar32 code;
    uint8_t combining_class;  ///< 0 for a starter.
};
using CodePoints = std::vector<CodePoint>;

const icu::Normalizer2& nfc_tables() {
    UErrorCode status = U_ZERO_ERROR;
    const icu::Normalizer2* tables = icu::Normalizer2::getNFCInstance(status);
    assert(tables != nullptr);  // They are compiled into ICU.
    return *tables;
}

void decompose(const icu::Normalizer2& tables, std::string_view segment, CodePoints& points) {
    const auto add = [&](UChar32 code) { points.push_back({code, tables.getCombiningClass(code)}); };
    icu::UnicodeString parts;
    for (size_t at = 0; at < segment.size();) {
        const auto [code, bytes] = character_at(segment, at);
        at += bytes;
        if (tables.getDecomposition(static_cast<UChar32>(code), parts) == 0) {
            add(static_cast<UChar32>(code));
            continue;
        }
        for (int32_t i = 0; i < parts.length(); i = parts.moveIndex32(i, 1)) add(parts.char32At(i));
    }
    for (auto marks = points.begin(); marks != points.end();) {
        const auto starter = std::ranges::find(marks, points.end(), 0, &CodePoint::combining_class);
        if (starter - marks > 1) std::ranges::stable_sort(marks, starter, {}, &CodePoint::combining_class);
        marks = starter == points.end() ? starter : starter + 1;
    }
}

void compose(const icu::Normalizer2& tables, CodePoints& points) {
    size_t kept = 1;
    size_t starter = 0;
    for (size_t i = 1; i < points.size(); ++i) {
        const CodePoint point = points[i];
        const bool is_blocked =
            kept - 1 != starter && points[kept - 1].combining_class >= point.combining_class;
        const UChar32 composite =
            is_blocked ? U_SENTINEL : tables.composePair(points[starter].code, point.code);
        if (composite != U_SENTINEL) {
            points[starter].code = composite;
            continue;
        }
        if (point.combining_class == 0) starter = kept;
        points[kept++] = point;
    }
    points.resize(kept);
}

}  // namespace

void to_normal_form(NormalForm form, EditedText& text) {
    const icu::Normalizer2& tables = nfc_tables();
    const auto continues_segment = [&](char32_t code) {
        return code >= kFirstDecomposable && tables.hasBoundaryBefore(static_cast<UChar32>(code)) == 0 &&
               is_assigned_by(code, kNormalizationVersion);
    };
    const std::string_view source = text.view();
    CodePoints points;
    std::string normal;
    // Nothing is reordered or composed across the start of a segment.
    for (TextRange segment; segment.end < source.size();) {
        const Character first = character_at(source, segment.end);
        segment = {.begin = segment.end, .end = segment.end + first.bytes};
        if (!is_assigned_by(first.code, kNormalizationVersion)) continue;
        segment.end = skip_while(source, segment.end, continues_segment);
        if (segment.end - segment.begin == 1) continue;

        points.clear();
        decompose(tables, segment.of(source), points);
        if (form == NormalForm::nfc) compose(tables, points);
        normal.clear();
        for (const CodePoint& point : points) append_utf8(normal, static_cast<char32_t>(point.code));
        if (normal != segment.of(source)) text.replace(segment, normal);
    }
}

}  // namespace reprise::tokenizer
