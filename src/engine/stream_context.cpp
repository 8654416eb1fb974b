#include "engine/stream_context.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "model/llama/architectures.h"

namespace reprise::engine {

std::unique_ptr<StreamContext> StreamContext::make(const model::Model& model, llama_context_params parameters,
                                                   const Run& run, StateTransfers& transfers) {
    auto context = std::make_unique<StreamContext>(model, parameters, transfers);
    return context->learn(model, run) ? std::move(context) : nullptr;
}

StreamContext::StreamContext(const model::Model& model, llama_context_params parameters,
                             StateTransfers& transfers)
    : transfers_(transfers), context_(model, observed(parameters)) {}

llama_context_params StreamContext::observed(llama_context_params parameters) {
    if (parameters.cb_eval != nullptr) {
        next_observer_ = [callback = parameters.cb_eval, data = parameters.cb_eval_user_data](
                             ggml_tensor* node) { callback(node, true, data); };
    }
    parameters.cb_eval_user_data = this;
    parameters.cb_eval = [](ggml_tensor* node, bool /*asking*/, void* data) {
        auto& self = *static_cast<StreamContext*>(data);
        if (self.found_tensors_) model::KvTensors::collect(*node, *self.found_tensors_);
        if (self.next_observer_) self.next_observer_(node);
        return false;  // True would make llama.cpp compute this node before it shows the next.
    };
    return parameters;
}

bool StreamContext::learn(const model::Model& model, const Run& run) {
    constexpr auto kAll = LlamaContext::Part::all;
    const kv::Bytes empty = context_.save(0, kAll);
    std::vector<float> logits;
    const std::set<ggml_tensor*>& found = found_tensors_.emplace();
    run(context_, {{{.sequence = 0, .position = 0, .tokens = Tokens{0}, .logits = &logits}}});

    model::StateCodec::Hints hints = model::state_hints(model);
    hints.streams = llama_n_seq_max(context_.handle());
    std::optional<model::StateCodec> codec = model::StateCodec::learn(empty, context_.save(0, kAll), hints);
    if (!codec) return false;
    codec_ = std::move(*codec);
    context_.load(0, kAll, codec_.write_marked().bytes());
    std::optional<model::KvTensors> tensors = model::KvTensors::identify(codec_, found);
    if (!tensors) return false;
    tensors_ = std::move(*tensors);
    context_.remove(0);
    found_tensors_.reset();
    return true;
}

void StreamContext::download(size_t stream, const Range& range) {
    transfers_.downloaded_bytes += tensors_.download(stream, range);
}

void StreamContext::upload(size_t stream, const Range& range) {
    transfers_.uploaded_bytes += tensors_.upload(stream, range);
}

kv::Bytes StreamContext::recurrent_state(size_t stream) {
    if (shape().opaque_bytes == 0) return {};
    const kv::Bytes state = context_.save(stream, LlamaContext::Part::windows_and_recurrent);
    transfers_.downloaded_bytes += state.size();
    return {std::from_range, codec_.recurrent_part(state)};
}

void StreamContext::load_full(size_t stream, const Range& range, const kv::Positions& positions) {
    context_.remove(stream);
    if (range.end == 0) return;
    std::vector<kv::Position> cells(range.end);
    for (size_t i = 0; i < cells.size(); ++i) cells[i] = positions.at(i);
    context_.load(stream, LlamaContext::Part::all, codec_.write_full(cells).bytes());
    upload(stream, range);
}

/// A ring that has wrapped is full: each cell has the last token that fell on it, masked or not. The next
/// token's cell is given to that token too. Removing it then makes llama.cpp look for a free cell there
/// first.
size_t StreamContext::load_window(size_t stream, const Range& range, std::span<const std::byte> recurrent) {
    const size_t ring_end = range.end < ring_cells() ? range.end : range.end + 1;
    std::vector<kv::Position> cells(std::min(ring_end, ring_cells()));
    for (size_t token = ring_end - cells.size(); token < ring_end; ++token)
        cells[token % ring_cells()].time = token;
    context_.load(stream, LlamaContext::Part::windows_and_recurrent,
                  codec_.write_partial(cells, recurrent).bytes());
    transfers_.uploaded_bytes += recurrent.size();
    Range kept = range;
    kept.begin = std::max(range.begin, ring_end - cells.size());
    upload(stream, kept);
    return ring_end;
}

void StreamContext::load_recurrent(size_t stream, std::span<const std::byte> recurrent) {
    if (recurrent.empty()) return;
    context_.load(stream, LlamaContext::Part::windows_and_recurrent,
                  codec_.write_partial({}, recurrent).bytes());
    transfers_.uploaded_bytes += recurrent.size();
}

}  // namespace reprise::engine
