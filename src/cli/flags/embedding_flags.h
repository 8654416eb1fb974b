#pragma once

#include <span>

#include "cli/flags/flags.h"

namespace reprise::cli {

/// The flags that turn embeddings and reranking on, and say how they are made.
std::span<const Flag> embedding_flags();

}  // namespace reprise::cli
