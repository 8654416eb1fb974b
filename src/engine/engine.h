#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/cache_scope.h"
#include "base/token.h"
#include "kv/page_table.h"
#include "model/adapters/adapters.h"
#include "sampling/params.h"

namespace reprise::engine {

struct EngineTraits {
    std::string name;  ///< As --kernels spells it.

    /// Besides the weights and the active adapters, these two are all that affects the KV state. Both go into
    /// every cache key.
    std::string settings;  ///< The user's options that change the model's answers.
    std::string build;     ///< What changes only rounding and layout: engine, device and versions.

    std::vector<model::Adapter> adapters;  ///< All that are loaded. use_adapters() activates them.

    size_t vocabulary = 0;
    size_t context = 0;  ///< The most tokens of all open sequences together.
    size_t slots = 0;    ///< The most sequences that can be open at once.
    size_t batch = 0;    ///< The most tokens in one decode().
    bool exact = false;  ///< Whether logits are batch-invariant, bit for bit.

    /// If not zero, the engine rounds by the shape of a batch, but gives the same bits for the same call. Its
    /// state then equals a cold run's if prompts are prefilled in chunks that end at multiples of this, which
    /// is at most `batch`. See DecodeInput::runs_alone.
    size_t prefix_grid = 0;

    /// If not zero, `context` is divided into equal streams of at least this size: each open sequence takes
    /// as much of it as the longest one.
    size_t min_stream = 0;

    /// The longest sequence that the model supports: its trained context, unless RoPE is scaled.
    size_t model_context = std::numeric_limits<size_t>::max();

    /// Whether sequences with a common prefix share its KV, rather than each holding a copy.
    bool shares_pages = false;

    /// Whether decode() writes all state to pages, so that a checkpoint can be taken in the middle of a
    /// batch.
    bool keeps_all_in_pages = false;

    /// Whether rewind() can go back to any token of the last decode without a snapshot.
    bool rewinds_by_token = false;

    /// Whether a checkpoint is the whole state, and so grows with the prompt.
    bool whole_sequence_checkpoints = false;

    /// The floats of one token's hidden state, which an MTP head reads. Zero if the engine cannot give them.
    size_t hidden_size = 0;

    /// Whether it runs an MTP head, and so needs DecodeInput::hidden_states.
    bool is_mtp_head = false;

    /// The most tokens of one sequence.
    [[nodiscard]] size_t sequence_context() const { return std::min(context, model_context); }
};

/// Image embeddings that take the place of tokens, for all or part of one tile.
struct ImageRows {
    std::span<const float> values;

    /// Whether they attend to each other without a causal mask. They are then a whole tile, even if that
    /// exceeds the batch size.
    bool is_non_causal = false;

    explicit operator bool() const { return !values.empty(); }
};

/// Tokens that continue the sequence in a slot.
struct DecodeInput {
    size_t slot = 0;
    kv::PageTable* table = nullptr;
    TokenSpan tokens;
    bool wants_logits = false;         ///< For the last token.
    size_t earlier_logits = 0;         ///< How many tokens before it also need logits.
    ImageRows image;                   ///< One row for each token, or empty.
    bool wants_hidden_states = false;  ///< Only if EngineTraits::hidden_size is not zero.

    /// For an MTP head: the target model's hidden state for each token. Such an input gets no logits. An
    /// input without them is one token that the target model has not computed, and the head's own hidden
    /// state stands in for the missing one.
    std::span<const float> hidden_states;

    // These two need an EngineTraits::prefix_grid.

    /// Whether it gets a call of its own, so that the other inputs do not change its bits. It then does not
    /// count towards the batch's size.
    bool runs_alone = false;

    /// If not zero, the tokens get the full-attention KV that they would have in a chunk this much longer.
    size_t padding = 0;
};

/// The state that an engine has copied between pages and its own KV cache.
struct StateTransfers {
    uint64_t uploaded_bytes = 0;
    uint64_t downloaded_bytes = 0;
};

inline constexpr const char* kNotFinite =
    "the model computed numbers that are not finite: its file may be damaged, so download it again";

struct DecodeOutput {
    /// False if the model computed non-finite numbers. The caller must then close the slot and cache nothing.
    bool is_finite = true;
    std::span<const float> logits;         ///< One row for each token. Valid until the next decode.
    std::span<const float> hidden_states;  ///< Likewise, but for all tokens of the input.
};

/// Runs a model. One thread at a time may call it.
///
/// A sequence is a slot of the engine together with a PageTable that the caller owns. The engine writes KV to
/// the table's pages, either in decode() or later in sync_to_host().
class Engine {
public:
    virtual ~Engine() = default;

    [[nodiscard]] virtual const EngineTraits& traits() const = 0;
    [[nodiscard]] virtual kv::KvPool& kv_pool() = 0;

    /// Says how many tokens the sequence that is opened next in `slot` starts with, cached or not.
    virtual void announce(size_t /*slot*/, size_t /*tokens*/) {}

    /// Starts a sequence from `prefix` in a closed slot. If this throws, the slot is still closed and no
    /// other sequence has changed.
    virtual kv::PageTable open(size_t slot, const kv::Prefix& prefix) = 0;
    virtual void close(size_t slot) = 0;

    /// Sets the adapters of the decodes that follow. All decodes of one sequence need the same ones.
    virtual void use_adapters(const AdapterSet& set) = 0;

    /// Runs one batch of at most traits().batch tokens, with at most one input for each slot, and advances
    /// the page tables. If this throws, the state of every open sequence is lost.
    virtual std::vector<DecodeOutput> decode(std::span<const DecodeInput> inputs) = 0;

    /// Saves what rewind() needs to return a sequence to its current length.
    [[nodiscard]] virtual kv::Bytes snapshot(size_t slot) = 0;

    /// Drops the tokens beyond the length of `table`. They must have been decoded into a copy of it, and
    /// never synced. `saved` is a snapshot taken at that length, or empty: see
    /// EngineTraits::rewinds_by_token.
    virtual void rewind(size_t slot, const kv::PageTable& table, std::span<const std::byte> saved) = 0;

    /// Copies any KV that only the engine has into the table's full-attention pages. Call it before anything
    /// else reads them.
    virtual void sync_to_host(size_t slot, const kv::PageTable& table) = 0;

    /// Syncs, and takes a checkpoint at the table's length. Only if KvSpec::needs_checkpoints().
    virtual kv::CheckpointRef checkpoint(size_t slot, const kv::PageTable& table) = 0;

    [[nodiscard]] virtual StateTransfers transfers() const { return {}; }

    /// Any thread may call this. Throws an Error for a bad grammar or bias.
    [[nodiscard]] virtual std::unique_ptr<sampling::Sampler> make_sampler(
        const sampling::SamplingParams& sampling) const = 0;

    /// The bytes that a generated token adds to an answer.
    [[nodiscard]] virtual std::string piece(Token token) const = 0;
    [[nodiscard]] virtual bool ends_generation(Token token) const = 0;
};

}  // namespace reprise::engine
