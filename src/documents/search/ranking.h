#pragma once

#include <cstddef>
#include <vector>

#include "documents/search/search.h"

namespace reprise::documents {

class IndexFile;

/// The best passages, best first. The limit does not affect their order.
///
/// Words, vectors and a reranker each add their evidence to one sum, so a model overrules the words only
/// where it sets a passage clearly apart.
std::vector<SearchHit> rank_passages(IndexFile& index, const SearchQuery& query);

/// BM25's weight of a term that `holders` of `total` passages have. It is always positive.
double inverse_frequency(size_t holders, size_t total);

}  // namespace reprise::documents
