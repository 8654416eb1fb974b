#pragma once

#include <ggml-cpp.h>
#include <llama-cpp.h>

#include <span>

#include "base/os/pinned_file.h"
#include "model/model.h"

// llama.cpp adds the terms of several LoRA adapters in the iteration order of a hash map keyed by their
// addresses, so their rounding would change from one start to the next. A merged adapter has a single term:
//
//     s1 B1 A1 + s2 B2 A2 + ... = [s1 B1 | s2 B2 | ...] [A1; A2; ...]
namespace reprise::model {

/// A private copy of a LoRA file's tensors, as llama.cpp gives no access to its own.
struct LoraWeights {
    ggml_context_ptr tensors;
    float alpha = 0;  ///< If not zero, a term's scale is multiplied by alpha / rank.
};

/// Reads a file that llama.cpp has already accepted as an adapter. Throws an Error if it cannot.
LoraWeights read_lora_weights(const PinnedFile& file);

struct ScaledLora {
    const LoraWeights* weights;
    float scale;
};

/// Loads one F32 adapter that, at scale 1, has the effect of all `members`. Its bits depend only on their
/// content, scales and order. The caller must hold Model::adapter_mutex() exclusively. Throws Error.
llama_adapter_lora_ptr merge_loras(const Model& model, std::span<const ScaledLora> members);

}  // namespace reprise::model
