#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

namespace reprise::documents {

enum class Segment : uint8_t { grapheme, word, sentence };

/// The byte offset at which each segment of a UTF-8 text ends, by ICU's rules and dictionaries. Any thread
/// may call.
std::vector<size_t> segment_ends(std::string_view text, Segment kind);

/// Throws an `internal` Error if `status`, which is a UErrorCode, is a failure.
void require_icu_success(int status);

}  // namespace reprise::documents
