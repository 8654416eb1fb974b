#include "scheduler/speculative/branch.h"

#include <utility>

namespace reprise::scheduler {
namespace {

const kv::PageTable& reserved(kv::PageTable& table, size_t tokens) {
    table.reserve(tokens);
    return table;
}

}  // namespace

SpeculativeBranch::SpeculativeBranch(engine::Engine& engine, size_t slot, kv::PageTable& table, size_t tokens,
                                     Passes passes)
    : engine_(&engine),
      slot_(slot),
      table_(&table),
      copy_(reserved(table, tokens)),
      can_accept_part_(passes == Passes::one && engine.traits().rewinds_by_token),
      snapshot_(can_accept_part_ ? kv::Bytes() : engine.snapshot(slot)) {}

engine::DecodeInput SpeculativeBranch::input_for(Tokens tokens) {
    tokens_ = std::move(tokens);
    return {.slot = slot_,
            .table = &copy_,
            .tokens = tokens_,
            .wants_logits = true,
            .earlier_logits = tokens_.size() - 1};
}

bool SpeculativeBranch::accept(size_t count) {
    const bool is_whole = table_->length() + count == copy_.length();
    const size_t accepted = is_whole || can_accept_part_ ? count : 0;
    table_->advance(accepted);
    if (!is_whole) engine_->rewind(slot_, *table_, snapshot_);
    return accepted == count;
}

}  // namespace reprise::scheduler
