#pragma once

#include <cstddef>
#include <cstdint>

#include "engine/engine.h"

namespace reprise::scheduler {

/// Computes draft tokens before it is known whether they will be accepted into a sequence.
///
/// They are written through a copy of the sequence's page table, which shares its pages. The table itself
/// grows only by the accepted tokens. Cells beyond a table's length are never read or stored, so rejected
/// tokens are simply overwritten. Until accept() is called, the sequence may only be closed.
class SpeculativeBranch {
public:
    enum class Passes : uint8_t { one, many };

    /// Reserves room for `tokens`, to be computed in one forward pass or in many. The engine and the table
    /// must outlive this.
    SpeculativeBranch(engine::Engine& engine, size_t slot, kv::PageTable& table, size_t tokens,
                      Passes passes);

    /// An input that asks for the logits of all its tokens. It is valid until the next call, or until this
    /// object moves.
    [[nodiscard]] engine::DecodeInput input_for(Tokens tokens);

    /// The tokens of the last input.
    [[nodiscard]] TokenSpan tokens() const { return tokens_; }

    /// Ends the branch, and appends its first `count` tokens to the sequence. If the model's state cannot be
    /// rolled back to exactly there, it appends none and returns false.
    bool accept(size_t count);

private:
    engine::Engine* engine_;
    size_t slot_;
    kv::PageTable* table_;
    kv::PageTable copy_;
    bool can_accept_part_;
    kv::Bytes snapshot_;
    Tokens tokens_;
};

}  // namespace reprise::scheduler
