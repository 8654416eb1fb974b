#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "engine/embedding/embedder.h"
#include "model/model.h"
#include "model/stored_matrix.h"

namespace reprise::engine {

/// Builds a reranker's input from a query and a document: with the model's "rerank" template if it has one,
/// and otherwise with its separator tokens. Control tokens spelled in either text stay plain text.
EmbeddingInput format_pair(const model::Model& model, std::string_view query, std::string_view document);

/// Input embeddings for a BERT cross-encoder. It was trained with token type 0 on the query and 1 on the
/// document, but llama.cpp uses type 0 for all. So we look up the token embeddings ourselves, add the
/// difference between the types, and pass llama.cpp vectors.
class PairInputs {
public:
    /// Returns nothing for a model that does not use token types.
    static std::optional<PairInputs> of(const model::Model& model);

    /// Appends a token's input embedding to `rows`.
    void append(Token token, bool is_in_second_part, std::vector<float>& rows) const;

private:
    PairInputs(model::StoredMatrix tokens, const model::StoredMatrix& token_types);

    model::StoredMatrix tokens_;
    std::vector<std::byte> table_;
    std::vector<float> difference_;
};

}  // namespace reprise::engine
