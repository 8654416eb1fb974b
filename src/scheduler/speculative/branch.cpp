#include "scheduler/speculative/branch.h"

#include <utility>

namespace reprise::scheduler {
namespace {

const kv::PageTable& with_room(kv::PageTable& table, size_t tokens) {
    table.reserve(tokens);
    return table;
}

}  // namespace

SpeculativeBranch::SpeculativeBranch(engine::Engine& engine, size_t slot, kv::PageTable& table, size_t tokens,
                                     Runs runs)
    : engine_(&engine),
      slot_(slot),
      table_(&table),
      copy_(with_room(table, tokens)),
      can_keep_part_(runs == Runs::one && engine.traits().rewinds_by_token),
      mark_(can_keep_part_ ? kv::Bytes() : engine.snapshot(slot)) {}

engine::DecodeInput SpeculativeBranch::run(Tokens tokens) {
    tokens_ = std::move(tokens);
    return {.slot = slot_,
            .table = &copy_,
            .tokens = tokens_,
            .wants_logits = true,
            .earlier_logits = tokens_.size() - 1};
}

bool SpeculativeBranch::keep(size_t count) {
    const bool is_whole = table_->length() + count == copy_.length();
    const size_t kept = is_whole || can_keep_part_ ? count : 0;
    table_->advance(kept);
    if (!is_whole) engine_->rewind(slot_, *table_, mark_);
    return kept == count;
}

}  // namespace reprise::scheduler
