#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace reprise::documents {

/// A passage that a search found.
struct SearchHit {
    std::string document;  ///< Its id.
    std::string name;      ///< An upload's filename, or else the id.
    std::string hash;      ///< Of the document's text.

    std::string text;
    size_t start = 0;  ///< In code points of the document's text, as `end` is.
    size_t end = 0;
    size_t byte_start = 0;
    std::optional<size_t> page;  ///< From 1.

    /// Its sentence that has the most of the query's words, in code points of the document's text.
    size_t match_start = 0;
    size_t match_end = 0;

    double relevance = 0;  ///< Positive and unbounded, on the scale of BM25.
    double score = 0;      ///< The relevance, mapped to between 0 and 1 by what the query could reach.
};

/// Stands for an embedding model's weights and settings. Only the vectors of one are compared.
using EmbedderId = int64_t;

struct SearchQuery {
    std::string text;
    size_t limit = 0;
    std::optional<std::vector<std::string>> ids;  ///< The documents to search. If absent, all.

    EmbedderId embedder = 0;
    std::vector<float> vector;  ///< Of `text`. Empty to search by words alone.
    double vector_trust = 1;    ///< Above 0, and at most 1. It scales the evidence of the vectors.

    /// If set, it is given the best few hits, and returns the log-odds that each answers the query.
    std::function<std::vector<float>(std::span<const SearchHit>)> rerank;
};

}  // namespace reprise::documents
