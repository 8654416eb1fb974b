#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "model/vocabulary/vocabulary.h"

namespace reprise::app {

using model::TextRange;

/// Cuts valid UTF-8 into sections of at most `max_tokens` each, in order. Together they hold all of the text,
/// but for any that would be only white space.
///
/// A range that is too long is cut in two at its strongest boundary: a heading, a paragraph, a sentence, a
/// line or a word. Among equals a hash of the text that follows decides, and not the position. So an edit
/// moves only the cuts near it.
std::vector<TextRange> cut_sections(std::string_view text, const model::Vocabulary& vocabulary,
                                    size_t max_tokens);

/// The tokens of `text` alone, with any control token that it spells as plain text.
size_t count_tokens(std::string_view text, const model::Vocabulary& vocabulary);

}  // namespace reprise::app
