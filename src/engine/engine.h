#pragma once

#include <algorithm>
#include <cstddef>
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

    /// With the weights and the adapters in use, these two are all that shapes the state, and they go into
    /// every cache key.
    std::string settings;  ///< What the user chose, and would get other answers without.
    std::string build;     ///< What changes only rounding and layout: the engine, device and versions.

    std::vector<model::Adapter> adapters;  ///< Loaded. None is in use until use_adapters() says so.

    size_t vocabulary = 0;
    size_t context = 0;  ///< Tokens of all open sequences together.
    size_t slots = 0;    ///< Sequences open at once.
    size_t batch = 0;    ///< Tokens of one decode.
    bool exact = false;  ///< Whether logits are the same bits however tokens are batched.

    /// The tokens of a sequence that the model can make sense of: its trained context, unless RoPE is scaled.
    size_t model_context = std::numeric_limits<size_t>::max();

    /// Whether sequences that share pages hold those tokens once, and not each a copy.
    bool shares_pages = false;

    /// Whether decoding writes all state to pages, so that a checkpoint needs no batch to end at it.
    bool keeps_all_in_pages = false;

    /// Whether a sequence can be taken back to any token of its last run without a mark.
    bool rewinds_by_token = false;

    /// Whether a checkpoint is the whole state, and so grows with the prompt.
    bool whole_sequence_checkpoints = false;

    /// The most tokens of one sequence.
    [[nodiscard]] size_t sequence_context() const { return std::min(context, model_context); }
};

/// What the model reads in place of tokens, for all or part of one tile of an image.
struct ImageRows {
    std::span<const float> values;

    /// Whether they see each other. They are then the whole tile, even if that is more than a batch.
    bool is_joint = false;

    explicit operator bool() const { return !values.empty(); }
};

/// Tokens that continue the sequence in a slot.
struct DecodeInput {
    size_t slot = 0;
    kv::PageTable* table = nullptr;
    TokenSpan tokens;
    bool wants_logits = false;  ///< Of the last token.
    size_t earlier_logits = 0;  ///< The tokens before it that want theirs too.
    ImageRows image;            ///< One for each token, or none.
};

inline constexpr const char* kNotFinite =
    "the model computed numbers that are not finite: its file may be damaged, so download it again";

struct DecodeOutput {
    bool is_sound =
        true;  ///< If not, the run gave numbers that are not finite: close its slot and store nothing.
    std::span<const float> logits;  ///< Token by token. Valid until the next decode.
};

/// Runs a model. One thread at a time may call it.
///
/// A sequence is a slot of the engine together with a Table that the caller owns. The engine fills the
/// table's pages, at once or when asked to settle.
class Engine {
public:
    virtual ~Engine() = default;

    [[nodiscard]] virtual const EngineTraits& traits() const = 0;
    [[nodiscard]] virtual kv::KvPool& memory() = 0;

    /// Starts a sequence from `prefix` in a closed slot. If this throws, the slot is still closed and no
    /// other sequence has changed.
    virtual kv::PageTable open(size_t slot, const kv::Prefix& prefix) = 0;
    virtual void close(size_t slot) = 0;

    /// Sets the adapters of the decodes that follow. All decodes of one sequence need the same ones.
    virtual void use_adapters(const AdapterSet& set) = 0;

    /// Computes at most traits().batch tokens, one run for each slot, and advances the tables.
    /// If this throws, the state of every open sequence is lost.
    virtual std::vector<DecodeOutput> decode(std::span<const DecodeInput> runs) = 0;

    /// What rewind() needs to bring a sequence back to where it is now, however far it goes on.
    [[nodiscard]] virtual kv::Bytes snapshot(size_t slot) = 0;

    /// Forgets the tokens that were decoded into a copy of `table`, beyond its length, and never settled.
    /// `mark` was taken at that length, or is empty: see EngineTraits::rewinds_by_token.
    virtual void rewind(size_t slot, const kv::PageTable& table, std::span<const std::byte> mark) = 0;

    /// Makes the table's pages hold all of its tokens. Call it before others read them.
    virtual void sync_to_host(size_t slot, const kv::PageTable& table) = 0;

    /// Settles, and takes a checkpoint at the table's length. Only for shapes that need them.
    virtual kv::CheckpointRef checkpoint(size_t slot, const kv::PageTable& table) = 0;

    /// Any thread may call this. Throws an Error for a bad grammar or bias.
    [[nodiscard]] virtual std::unique_ptr<sampling::Sampler> make_sampler(
        const sampling::SamplingParams& sampling) const = 0;

    /// The bytes that a generated token adds to an answer.
    [[nodiscard]] virtual std::string piece(Token token) const = 0;
    [[nodiscard]] virtual bool ends_generation(Token token) const = 0;
};

}  // namespace reprise::engine
