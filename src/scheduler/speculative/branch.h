#pragma once

#include <cstddef>
#include <cstdint>

#include "engine/engine.h"

namespace reprise::scheduler {

/// Tokens that are computed before it is known whether they belong to a sequence.
///
/// They go to a copy of its table, which shares its pages. The table itself grows only by what is kept, and
/// nobody is told of cells beyond a table's length, so the rest is never seen or stored, and is written over.
/// Until keep() is called, nothing else may be done with the sequence but to close it.
class SpeculativeBranch {
public:
    enum class Passes : uint8_t { one, many };

    /// With room for `tokens`. The engine and the table must outlive this.
    SpeculativeBranch(engine::Engine& engine, size_t slot, kv::PageTable& table, size_t tokens,
                      Passes passes);

    /// A run that wants the logits of all its tokens. It is valid until the next, or until this moves.
    [[nodiscard]] engine::DecodeInput input_for(Tokens tokens);

    /// Of the last run.
    [[nodiscard]] TokenSpan tokens() const { return tokens_; }

    /// Ends the trial, and adds its first `count` tokens to the sequence. If the model's state cannot be
    /// taken back to just there, it adds none and returns false.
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
