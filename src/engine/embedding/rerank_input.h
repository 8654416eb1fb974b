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

/// A query and a document as a reranker reads them: in the model's template named "rerank" if it has one,
/// and else between its separators. Control tokens that either spells stay text.
EmbeddingInput format_pair(const model::Model& model, std::string_view query, std::string_view document);

/// The input of a BERT that scores pairs. It was trained with one vector added to the query's tokens and
/// another to the document's, and llama.cpp adds the first to all. So we look the tokens up ourselves,
/// add the difference, and hand llama.cpp vectors.
class PairInputs {
public:
    /// Nothing for a model that does not mark the parts of a pair.
    static std::optional<PairInputs> of(const model::Model& model);

    /// Adds a token's vector to `rows`.
    void append(Token token, bool is_in_second_part, std::vector<float>& rows) const;

private:
    PairInputs(model::StoredMatrix tokens, const model::StoredMatrix& parts);

    model::StoredMatrix tokens_;
    std::vector<std::byte> table_;
    std::vector<float> difference_;
};

}  // namespace reprise::engine
