#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <span>

#include "engine/llama_context.h"
#include "engine/streams.h"
#include "model/llama/kv_tensors.h"

namespace reprise::engine {

/// A llama.cpp context with one StreamLayout, whose state is copied to and from pages. A sequence's id is the
/// number of its stream.
///
/// Restored tokens get the very cells that they would have had if they had been computed there, so attention
/// sums them in the same order.
class StreamContext {
public:
    /// Runs one batch in a context.
    using Run = std::function<void(LlamaContext&, std::span<const LlamaContext::Input>)>;

    /// Learns the layout of the state by running a token. Returns null if that is not understood. `transfers`
    /// counts what is copied, and must outlive the result. Any `cb_eval` of `parameters` is still called.
    static std::unique_ptr<StreamContext> make(const model::Model& model, llama_context_params parameters,
                                               const Run& run, StateTransfers& transfers);

    StreamContext(const model::Model& model, llama_context_params parameters, StateTransfers& transfers);
    StreamContext(const StreamContext&) = delete;
    StreamContext& operator=(const StreamContext&) = delete;

    [[nodiscard]] LlamaContext& llama() { return context_; }
    [[nodiscard]] const kv::KvSpec& shape() const { return codec_.shape(); }
    [[nodiscard]] size_t ring_cells() const { return tensors_.ring_cells(); }

    using Range = model::KvTensors::Range;
    void download(size_t stream, const Range& range);
    void upload(size_t stream, const Range& range);

    /// Empty unless the model has recurrent layers.
    [[nodiscard]] kv::Bytes recurrent_state(size_t stream);

    /// Replaces a stream's sequence with the full-attention KV of `range`, which starts at token 0.
    void load_full(size_t stream, const Range& range, const kv::Positions& positions);

    /// Replaces a stream's window with the KV of `range`, which reaches to the sequence's end, and its
    /// recurrent state. Returns the new Stream::ring_end. The caller must then remove the positions from the
    /// sequence's end on.
    size_t load_window(size_t stream, const Range& range, std::span<const std::byte> recurrent);

    void load_recurrent(size_t stream, std::span<const std::byte> recurrent);

private:
    [[nodiscard]] llama_context_params observed(llama_context_params parameters);
    [[nodiscard]] bool learn(const model::Model& model, const Run& run);

    StateTransfers& transfers_;
    std::function<void(ggml_tensor*)> next_observer_;
    std::optional<std::set<ggml_tensor*>> found_tensors_;  ///< Only while learning.
    LlamaContext context_;
    model::StateCodec codec_;
    model::KvTensors tensors_;
};

}  // namespace reprise::engine
