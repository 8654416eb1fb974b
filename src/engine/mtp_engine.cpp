#include "engine/mtp_engine.h"

#include <fmt/format.h>

#include <algorithm>
#include <cassert>
#include <utility>

#include "base/error.h"
#include "base/os/machine.h"
#include "engine/context_engine.h"
#include "engine/paged_context.h"
#include "executor/tensor.h"
#include "model/llama/mtp.h"
#include "model/vision/image.h"

namespace reprise::engine {
namespace {

/// The strip of a head's pages that holds each token's hidden state. It is in BF16, which has the range for a
/// state that was not normalized.
class HiddenStrip {
public:
    HiddenStrip() = default;
    HiddenStrip(kv::PageLayout& layout, size_t size)
        : size_(size), offset_(layout.add({.lines = 1, .cell_bytes = size * sizeof(ggml_bf16_t)})) {}

    /// Stores `states` for the tokens that are reserved after the table's last.
    void write(const kv::PageTable& table, std::span<const float> states) const {
        for (size_t i = 0; i < states.size() / size_; ++i)
            ggml_fp32_to_bf16_row(&states[i * size_], cell(table, table.length() + i),
                                  static_cast<int64_t>(size_));
    }

    /// The state of the token before each of the next `count`. The first token of all gets zeros.
    [[nodiscard]] std::vector<float> read_preceding(const kv::PageTable& table, size_t count) const {
        std::vector<float> states(count * size_);
        for (size_t i = table.length() == 0 ? 1 : 0; i < count; ++i)
            ggml_bf16_to_fp32_row(cell(table, table.length() + i - 1), &states[i * size_],
                                  static_cast<int64_t>(size_));
        return states;
    }

private:
    [[nodiscard]] ggml_bf16_t* cell(const kv::PageTable& table, size_t token) const {
        std::byte* strip = table.full()[token / kv::kPageTokens].get() + offset_;
        return reinterpret_cast<ggml_bf16_t*>(strip) + token % kv::kPageTokens * size_;
    }

    size_t size_ = 0;
    size_t offset_ = 0;
};

class MtpEngine final : public ContextEngine {
public:
    MtpEngine(const model::Model& model, const EngineTraits& target, const EngineOptions& options)
        : ContextEngine(model, options, "mtp"),
          paged_(model, options, LLAMA_CONTEXT_TYPE_MTP, [this](ggml_tensor& node) { observe(node); }) {
        executor::KvMap map = paged_.probe(target.hidden_size);
        if (!reads_hidden_states_ || hidden_node_ == nullptr) throw no_graph(model);
        paged_.llama().remove(0);

        EngineTraits& traits = mutable_traits();
        // The head's state is computed from the target model's, and so depends on all that shapes that.
        traits.settings += " after " + target.settings;
        traits.build += " after " + target.build;
        traits.batch = options.batch;
        traits.shares_pages = traits.keeps_all_in_pages = traits.rewinds_by_token = true;
        traits.hidden_size = target.hidden_size;
        traits.is_mtp_head = true;

        hidden_strip_ = HiddenStrip(map.spec.full, target.hidden_size);
        make_pool(map.spec);
        paged_.start(std::move(map), {});
        warm_up();
    }

    static Error no_graph(const model::Model& model) {
        return {ErrorKind::unsupported,
                fmt::format("this llama.cpp cannot run the MTP head of a {} model", model.architecture())};
    }

    kv::PageTable open(size_t /*slot*/, const kv::Prefix& prefix) override { return {kv_pool(), prefix}; }

    std::vector<DecodeOutput> decode(std::span<const DecodeInput> inputs) override {
        std::vector<DecodeOutput> outputs(inputs.size());
        try {
            for (const Pass pass : {Pass::write_kv, Pass::predict}) run(pass, inputs, outputs);
        } catch (...) {
            paged_.llama().wipe();
            throw;
        }
        return outputs;
    }

    kv::CheckpointRef checkpoint(size_t /*slot*/, const kv::PageTable& table) override {
        return table.checkpoint({});
    }

    // All state is in the pages, and adapters reach the head only through the hidden states.
    void close(size_t /*slot*/) override {}
    void use_adapters(const AdapterSet& /*set*/) override {}
    kv::Bytes snapshot(size_t /*slot*/) override { return {}; }
    void rewind(size_t /*slot*/, const kv::PageTable& /*table*/,
                std::span<const std::byte> /*saved*/) override {}
    void sync_to_host(size_t /*slot*/, const kv::PageTable& /*table*/) override {}

private:
    /// The head has one layer, so the KV of a token is known before any attention. Tokens that the target
    /// model has computed need no more than that. llama.cpp never reuses one pass's graph for the other, as
    /// only the second has outputs.
    enum class Pass : uint8_t { write_kv, predict };

    void observe(ggml_tensor& node) {
        reads_hidden_states_ = reads_hidden_states_ || model::reads_hidden_states(node);
        if (model::is_hidden_state(node)) hidden_node_ = &node;
        if (pass_ == Pass::write_kv && node.op == GGML_OP_FLASH_ATTN_EXT) skips_rest_ = true;
        if (skips_rest_) executor::set_skipped(node, true);
    }

    /// Packs the weights.
    void warm_up() {
        kv::PageTable table = open(0, {});
        const Tokens zero(1);
        decode({{{.slot = 0, .table = &table, .tokens = zero, .wants_logits = true}}});
        mutable_traits().exact = paged_.executor().inexact_operations().empty();
    }

    void run(Pass pass, std::span<const DecodeInput> inputs, std::span<DecodeOutput> outputs) {
        std::vector<size_t> members;
        std::vector<Tokens> tokens;
        std::vector<std::vector<float>> preceding;
        std::vector<LlamaContext::Input> llama_inputs;
        std::vector<executor::Executor::Rows> rows;
        for (size_t i = 0; i < inputs.size(); ++i) {
            const DecodeInput& input = inputs[i];
            if (input.hidden_states.empty() != (pass == Pass::predict)) continue;
            assert(pass == Pass::predict ? input.wants_logits && input.tokens.size() == 1
                                         : !input.wants_logits);
            LlamaContext::Input& llama_input = llama_inputs.emplace_back(prepare_decode(input));
            hidden_strip_.write(*input.table, input.hidden_states);
            llama_input.hidden_states =
                preceding.emplace_back(hidden_strip_.read_preceding(*input.table, input.tokens.size()));
            // The rows of an image have no token to embed. The head knows them by their hidden states alone.
            Tokens& ids = tokens.emplace_back(std::from_range, input.tokens);
            std::ranges::replace_if(ids, model::is_image_row, 0);
            llama_input.tokens = ids;
            rows.push_back({.table = input.table, .count = input.tokens.size()});
            members.push_back(i);
        }
        if (members.empty()) return;

        pass_ = pass;
        skips_rest_ = false;
        const std::vector<size_t> non_finite = paged_.decode(llama_inputs, rows);
        for (size_t member = 0; member < members.size(); ++member) {
            const DecodeInput& input = inputs[members[member]];
            if (pass == Pass::predict)
                hidden_strip_.write(*input.table, executor::row(*hidden_node_, {.i1 = member}));
            outputs[members[member]] = finish_decode(input);
            paged_.llama().remove(input.slot);
        }
        for (const size_t member : non_finite) outputs[members[member]].is_finite = false;
    }

    Pass pass_ = Pass::predict;
    bool skips_rest_ = false;           ///< Of the current graph.
    bool reads_hidden_states_ = false;  ///< Whether any graph did.
    const ggml_tensor* hidden_node_ = nullptr;
    HiddenStrip hidden_strip_;
    PagedContext paged_;
};

}  // namespace

std::unique_ptr<Engine> make_mtp_engine(const model::Model& model, const EngineTraits& target,
                                        EngineOptions options) {
    const auto unsupported = [](const std::string& reason) { return Error(ErrorKind::unsupported, reason); };
    if (!model::has_mtp_head(model))
        throw unsupported(fmt::format("{} has no MTP head", model.path().filename().string()));
    if (!target.shares_pages || model.is_on_device())
        throw unsupported("an MTP head runs only on the exact engine, on the CPU");
    if (target.hidden_size == 0 || !model::accepts_mtp_layers(model)) throw MtpEngine::no_graph(model);
    if (model.embedding_size() != target.hidden_size) {
        throw Error(
            ErrorKind::invalid,
            fmt::format("the MTP head in {} is for a model of width {}, not {}: name this model's own "
                        "head with -md",
                        model.path().string(), model.embedding_size(), target.hidden_size));
    }
    options.context = target.context;
    options.batch = target.batch;
    options.slots = target.slots;
    if (options.threads == 0) options.threads = usable_cores();
    return std::make_unique<MtpEngine>(model, target, options);
}

}  // namespace reprise::engine
