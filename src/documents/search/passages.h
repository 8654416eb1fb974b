#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

namespace reprise::documents {

inline constexpr size_t kMaxPassageCodePoints = 2000;

/// Cuts a UTF-8 text into the passages that a search returns. They are views of `text`, in order, and hold
/// all of it but the white space between them. Each heading starts one, as does each of `page_starts`, which
/// are in bytes. Otherwise a passage takes as many whole paragraphs as fit, or else sentences, lines or
/// words.
std::vector<std::string_view> split_passages(std::string_view text, std::span<const size_t> page_starts = {},
                                             size_t max_code_points = kMaxPassageCodePoints);

}  // namespace reprise::documents
