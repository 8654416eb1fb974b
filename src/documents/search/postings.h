#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// The tokens that FTS5 is given for a passage. Each is the hash of a term, and then one letter for the term's
// weight in the passage. So a search reads one row for each passage that has a term, however often it occurs
// there, and FTS5's own structures never hold a word or a part of one.
namespace reprise::documents {

/// A word as it is spelled, or its stem.
struct QueryTerm {
    std::string first_token;  ///< Its tokens sort from this one to the next.
    std::string last_token;
    double weight = 0;
    size_t letters = 0;  ///< Of its word.
};

/// Separated by spaces.
std::string passage_tokens(std::string_view text);

/// Each term once. Those of long words come first, as they tend to be the rarest.
std::vector<QueryTerm> query_terms(std::string_view text);

/// BM25's factor for the term's frequency in the passage, and for the passage's length.
double token_weight(std::string_view token);

}  // namespace reprise::documents
