#pragma once

#include <cstddef>

#include "app/check/session.h"

namespace reprise::check {

inline constexpr size_t kEmbeddingSteps = 3;

/// Tries the model's embedder, which it must have: whether a text always gets the same embedding, also in a
/// batch with others. Measures its speed.
void try_embeddings(Session& session);

}  // namespace reprise::check
