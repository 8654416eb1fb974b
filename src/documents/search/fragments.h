#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "documents/search/search.h"

namespace reprise::documents {

/// Takes a closer look at the best hits, by the fragments of four letters that they share with the query.
/// Those match within compounds, after prefixes and across misspellings, where stems do not, but would make
/// the index several times larger.
///
/// Sets the match of each hit. To the relevance of the first `contenders` it adds the weight of the fragments
/// in the passage, in its best sentence and in its document's name. A fragment weighs more the fewer
/// contenders have it.
void compare_fragments(std::string_view query, std::span<SearchHit> hits, size_t contenders);

}  // namespace reprise::documents
