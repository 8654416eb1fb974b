#include "engine/embedding/pair_inputs.h"

#include <utility>

#include "kernels/rows.h"

namespace reprise::engine {

std::optional<PairInputs> PairInputs::of(const model::Model& model) {
    // RoBERTa's tokenizers mark no parts, even where the model has a vector for a second.
    if (model.architecture() != "bert" || !model.vocabulary().marks_pairs()) return std::nullopt;
    const std::optional<model::StoredMatrix> parts = model::StoredMatrix::find(model, "token_types.weight");
    const std::optional<model::StoredMatrix> tokens = model::StoredMatrix::find(model, "token_embd.weight");
    if (!tokens || !parts || parts->rows() < 2) return std::nullopt;
    return PairInputs(*tokens, *parts);
}

PairInputs::PairInputs(model::StoredMatrix tokens, const model::StoredMatrix& parts)
    : tokens_(tokens), table_(tokens_.read()), difference_(parts.columns()) {
    const std::vector<std::byte> data = parts.read();
    std::vector<float> first(parts.columns());
    parts.decode(data, 0, first);
    parts.decode(data, 1, difference_);
    kernels::combine(kernels::Arithmetic::subtract, difference_, first, difference_);
}

void PairInputs::append(Token token, bool is_in_second_part, std::vector<float>& rows) const {
    rows.resize(rows.size() + tokens_.columns());
    const std::span<float> row = std::span(rows).last(tokens_.columns());
    tokens_.decode(table_, static_cast<size_t>(token), row);
    if (is_in_second_part) kernels::combine(kernels::Arithmetic::add, row, difference_, row);
}

}  // namespace reprise::engine
