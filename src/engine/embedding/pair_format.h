#pragma once

#include <string_view>

#include "engine/embedding/embedder.h"

namespace reprise::engine {

/// A query and a document as a reranker reads them: in the model's template named "rerank" if it has one,
/// and else between its separators. Control tokens that either spells stay text.
EmbeddingInput format_pair(const model::Model& model, std::string_view query, std::string_view document);

}  // namespace reprise::engine
