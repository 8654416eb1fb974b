#include "engine/llama_context.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "model/llama/backend.h"

namespace reprise::engine {
namespace {

ggml_type to_ggml(KvType type) {
    constexpr std::array kTypes{GGML_TYPE_F16,    GGML_TYPE_Q8_0, GGML_TYPE_Q4_0,
                                GGML_TYPE_F32,    GGML_TYPE_BF16, GGML_TYPE_Q4_1,
                                GGML_TYPE_IQ4_NL, GGML_TYPE_Q5_0, GGML_TYPE_Q5_1};
    static_assert(kTypes.size() == kKvTypeNames.size());
    return kTypes.at(std::to_underlying(type));
}

llama_seq_id id(size_t sequence) {
    return static_cast<llama_seq_id>(sequence);
}

}  // namespace

llama_context_params LlamaContext::parameters(const EngineOptions& options) {
    llama_context_params parameters = llama_context_default_params();
    parameters.n_batch = parameters.n_ubatch =
        static_cast<uint32_t>(std::max(options.batch, options.max_non_causal_rows));
    parameters.type_k = to_ggml(options.key_type);
    parameters.type_v = to_ggml(options.value_type);
    parameters.n_threads = static_cast<int32_t>(options.threads);
    parameters.n_threads_batch =
        static_cast<int32_t>(options.batch_threads > 0 ? options.batch_threads : options.threads);
    parameters.offload_kqv = options.offloads_kv;
    parameters.op_offload = options.offloads_operations;
    options.rope.apply(parameters);
    parameters.kv_unified = true;
    parameters.no_perf = true;
    return parameters;
}

LlamaContext::LlamaContext(const model::Model& model, llama_context_params parameters)
    : adapter_mutex_(model.adapter_mutex()), vocabulary_(model.vocabulary().size()) {
    // Newer builds abort unless a batch has room for an output of each sequence. The micro-batch stays.
    parameters.n_batch = std::max(parameters.n_batch, parameters.n_seq_max);
    const std::shared_lock lock(adapter_mutex_);
    model::take_llama_error();
    context_.reset(llama_init_from_model(model.handle(), parameters));
    if (!context_) {
        throw Error(ErrorKind::invalid,
                    fmt::format("cannot set the model up: {}; check -c, -np, -ctk and -ctv",
                                model::take_llama_error()));
    }
    if (memory() == nullptr) {
        throw Error(
            ErrorKind::invalid,
            fmt::format("a {} model does not generate text: choose a language model", model.architecture()));
    }
}

void LlamaContext::decode(std::span<const Input> inputs) {
    std::vector<Input> texts(std::from_range, inputs);
    std::erase_if(texts, [](const Input& input) { return static_cast<bool>(input.image); });
    if (!texts.empty()) decode_together(texts);
    for (const Input& input : inputs) {
        if (input.image) decode_together({&input, 1});
    }
}

/// A llama_batch has either tokens or an image's rows, never both.
void LlamaContext::decode_together(std::span<const Input> inputs) {
    Tokens tokens;
    std::vector<llama_pos> positions;
    std::vector<llama_seq_id> sequences;
    std::vector<llama_seq_id*> sequence_lists;
    std::vector<int8_t> wanted;
    std::vector<float> hidden_states;
    sequences.reserve(inputs.size());
    for (const Input& input : inputs) {
        tokens.append_range(input.tokens);
        hidden_states.append_range(input.hidden_states);
        for (size_t i = 0; i < input.tokens.size(); ++i)
            positions.push_back(static_cast<llama_pos>(input.position + i));
        sequence_lists.resize(tokens.size(), &sequences.emplace_back(id(input.sequence)));
        wanted.resize(tokens.size() - input.outputs);
        wanted.resize(tokens.size(), input.logits != nullptr ? 1 : 0);
    }
    std::vector<int32_t> list_sizes(tokens.size(), 1);
    const ImageRows& image = inputs.front().image;
    const std::span<const float> rows = image ? image.values : hidden_states;
    if (image) positions = inputs.front().image_positions;
    if (image.is_non_causal) llama_set_causal_attn(context_.get(), false);
    model::take_llama_error();
    const std::shared_lock lock(adapter_mutex_);
    const int32_t status = llama_decode(context_.get(), {.n_tokens = static_cast<int32_t>(tokens.size()),
                                                         .token = image ? nullptr : tokens.data(),
                                                         .embd = const_cast<float*>(rows.data()),
                                                         .pos = positions.data(),
                                                         .n_seq_id = list_sizes.data(),
                                                         .seq_id = sequence_lists.data(),
                                                         .logits = wanted.data()});
    if (image.is_non_causal) llama_set_causal_attn(context_.get(), true);
    if (status != 0) {
        throw Error(ErrorKind::internal, fmt::format("the model could not be run (status {}) {}", status,
                                                     model::take_llama_error()));
    }
    llama_synchronize(context_.get());
    size_t end = 0;
    for (const Input& input : inputs) {
        end += input.tokens.size();
        if (input.logits == nullptr) continue;
        input.logits->clear();
        for (size_t row = end - input.outputs; row < end; ++row) {
            input.logits->append_range(
                std::span(llama_get_logits_ith(context_.get(), static_cast<int32_t>(row)), vocabulary_));
        }
    }
}

void LlamaContext::remove(size_t sequence, llama_pos begin, llama_pos end) {
    llama_memory_seq_rm(memory(), id(sequence), begin, end);
}

size_t LlamaContext::first_position(size_t sequence) const {
    return static_cast<size_t>(llama_memory_seq_pos_min(memory(), id(sequence)));
}

void LlamaContext::wipe() {
    llama_memory_clear(memory(), true);
}

kv::Bytes LlamaContext::save(size_t sequence, Part part) const {
    const llama_state_seq_flags flags = std::to_underlying(part);
    kv::Bytes state(llama_state_seq_get_size_ext(context_.get(), id(sequence), flags));
    if (llama_state_seq_get_data_ext(context_.get(), reinterpret_cast<uint8_t*>(state.data()), state.size(),
                                     id(sequence), flags) == 0) {
        throw Error(ErrorKind::internal,
                    fmt::format("the model's state could not be read: {}", model::take_llama_error()));
    }
    return state;
}

void LlamaContext::load(size_t sequence, Part part, std::span<const std::byte> state) {
    model::take_llama_error();
    if (llama_state_seq_set_data_ext(context_.get(), reinterpret_cast<const uint8_t*>(state.data()),
                                     state.size(), id(sequence), std::to_underlying(part)) == 0) {
        remove(sequence);
        throw Error(ErrorKind::internal,
                    fmt::format("the model's state could not be restored: {}", model::take_llama_error()));
    }
}

}  // namespace reprise::engine
