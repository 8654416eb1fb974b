#pragma once

#include <llama.h>

#include <cstdint>
#include <span>

#include "base/token.h"

struct mtmd_input_text;  // NOLINT(readability-identifier-naming)

// One form of each call that differs between the builds of llama.cpp that Reprise compiles with.
namespace reprise::model {

/// How a model's files are read.
struct LoadMode {
    bool maps = true;
    bool reads_directly = false;  ///< Outranks `maps`.
    bool locks = false;
};

void set_load_mode(llama_model_params& parameters, LoadMode mode);

/// Builds that cannot leave out the weights of an MTP head always load them.
void set_loads_mtp_head(llama_model_params& parameters, bool loads);

/// The layers that --n-gpu-layers counts, which include those of an MTP head.
int32_t count_all_layers(const llama_model* model);

/// The tokens that a model's file forbids sampling. Builds that do not read the list give none.
TokenSpan suppressed_tokens(const llama_vocab* vocab);

// These take llama_sampler_init_NAME's parameters. `last_n` must not be negative.
llama_sampler* init_penalties(const llama_vocab* vocab, int32_t last_n, float repeat, float frequency,
                              float presence);
llama_sampler* init_dry(const llama_vocab* vocab, float multiplier, float base, int32_t allowed_length,
                        int32_t last_n, std::span<const char*> breakers);

/// The input for mtmd_tokenize that is just one media marker.
mtmd_input_text media_marker_text();

}  // namespace reprise::model
