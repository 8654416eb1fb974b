#pragma once

#include <optional>

#include "base/os/pinned_file.h"
#include "model/load_options.h"
#include "model/tokenizer/definition.h"

struct llama_model;

namespace reprise::model {

/// The definition for our own tokenizer, for the model loaded from `file`, or nothing to use llama.cpp's. An
/// imported model has one beside its file. For any other WordPiece model it is derived from the metadata,
/// because llama.cpp's WordPiece gives [UNK] for decomposed accents and for many scripts.
std::optional<tokenizer::Definition> find_tokenizer(const llama_model* model, const PinnedFile& file,
                                                    PinnedFiles& pinned, const Overrides& overrides);

}  // namespace reprise::model
