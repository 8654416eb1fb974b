#include "model/llama/api_changes.h"

#include <mtmd.h>

#include <cstring>

// Each difference is found by asking the compiler what the headers declare. That takes a template, as only
// there is the branch for the other build discarded: hence the lambdas with `auto` parameters.
namespace reprise::model {

void set_load_mode(llama_model_params& parameters, LoadMode mode) {
    [&](auto& params) {
        if constexpr (requires { params.load_mode; }) {
            using Mode = decltype(params.load_mode);
            const bool maps = mode.maps && !mode.reads_directly;
            if (mode.locks) {  // No mode both locks and reads directly.
                params.load_mode = maps ? Mode::LLAMA_LOAD_MODE_MMAP_MLOCK : Mode::LLAMA_LOAD_MODE_MLOCK;
            } else if (mode.reads_directly) {
                params.load_mode = Mode::LLAMA_LOAD_MODE_DIRECT_IO;
            } else {
                params.load_mode = maps ? Mode::LLAMA_LOAD_MODE_MMAP : Mode::LLAMA_LOAD_MODE_NONE;
            }
        } else {
            params.use_mmap = mode.maps;
            params.use_direct_io = mode.reads_directly;
            params.use_mlock = mode.locks;
        }
    }(parameters);
}

void set_loads_mtp_head(llama_model_params& parameters, bool loads) {
    [&](auto& params) {
        if constexpr (requires { params.load_mtp; }) params.load_mtp = loads;
    }(parameters);
}

int32_t count_all_layers(const llama_model* model) {
    return [](const auto* handle) {
        if constexpr (requires { llama_model_n_layer_nextn(handle); })
            return llama_model_n_layer(handle) + llama_model_n_layer_nextn(handle);
        return llama_model_n_layer(handle);
    }(model);
}

TokenSpan suppressed_tokens(const llama_vocab* vocab) {
    return [](const auto* handle) -> TokenSpan {
        if constexpr (requires { llama_vocab_get_suppress_tokens(handle, nullptr); }) {
            int32_t count = 0;
            const Token* first = llama_vocab_get_suppress_tokens(handle, &count);
            return {first, static_cast<size_t>(count)};
        }
        return {};
    }(vocab);
}

llama_sampler* init_penalties(const llama_vocab* vocab, int32_t last_n, float repeat, float frequency,
                              float presence) {
    return [&](auto... rest) {
        if constexpr (requires { llama_sampler_init_penalties(rest...); }) {
            return llama_sampler_init_penalties(rest...);
        } else {
            return llama_sampler_init_penalties(llama_vocab_n_tokens(vocab), rest...);
        }
    }(last_n, repeat, frequency, presence);
}

llama_sampler* init_dry(const llama_vocab* vocab, float multiplier, float base, int32_t allowed_length,
                        int32_t last_n, std::span<const char*> breakers) {
    return [&](auto... rest) {
        if constexpr (requires { llama_sampler_init_dry(vocab, rest...); }) {
            return llama_sampler_init_dry(vocab, rest...);
        } else {
            const int32_t n_ctx_train = last_n;  // It only limits `last_n`.
            return llama_sampler_init_dry(vocab, n_ctx_train, rest...);
        }
    }(multiplier, base, allowed_length, last_n, breakers.data(), breakers.size());
}

mtmd_input_text media_marker_text() {
    return [](auto input) {
        if constexpr (requires { input.text_len; }) input.text_len = std::strlen(input.text);
        return input;
    }(mtmd_input_text{.text = mtmd_default_marker(), .add_special = false, .parse_special = true});
}

}  // namespace reprise::model
