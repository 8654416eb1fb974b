#pragma once

#include "base/key.h"
#include "base/os/pinned_file.h"
#include "model/model.h"

namespace reprise::app {

/// A hash that differs between any two models that could tokenize a text differently. Call it while the model
/// is being loaded from `files`. Unless `hashes_weights`, the model's files count by their inodes and times,
/// which spares reading them, but makes a copy count as another model.
Key tokenizer_identity(const model::Model& model, PinnedFiles& files, bool hashes_weights);

}  // namespace reprise::app
