#pragma once

#include <string>

#include "model/gguf_summary.h"

// Ollama's converter has written many models in layouts of its own, which Ollama translates as it loads them.
namespace reprise::app {

/// Why llama.cpp would refuse this model or run it wrongly. Empty if no reason is known.
std::string layout_problem(const model::GgufSummary& model);

/// Whether it has Llama 3's vocabulary but does not name its pre-tokenizer, without which llama.cpp splits
/// texts wrongly.
bool lacks_llama3_pre_tokenizer(const model::GgufSummary& model);

/// Whether llama.cpp can tell what kind of projector this is. The first LLaVA's do not say.
bool names_projector_type(const model::GgufSummary& projector);

}  // namespace reprise::app
