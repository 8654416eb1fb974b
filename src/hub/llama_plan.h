#pragma once

#include <string_view>

#include "hub/llama_config.h"
#include "hub/plan.h"
#include "hub/quantization.h"

namespace reprise::hub {

/// A Llama checkpoint in GGUF's terms, less its tokenizer. Throws unless `stored` holds exactly the tensors
/// that `config` implies, in their shapes. `origin` names the checkpoint in messages.
Plan plan_llama(const LlamaConfig& config, StoredTensors stored, const Quantization& quantization,
                std::string_view origin);

}  // namespace reprise::hub
