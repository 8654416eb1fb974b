#include "cache/disk/evictor.h"

#include <algorithm>
#include <ranges>
#include <vector>

#include "cache/inheritance.h"

namespace reprise::disk {

bool Evictor::make_room(const Incoming& incoming) {
    if (incoming.charge > room_) return false;
    while (index_.charged_bytes() + incoming.charge > room_) {
        if (evict_one(incoming)) continue;
        // Otherwise protected state that keeps everything else out would never age.
        index_.advance_clock(incoming.charge);
        return false;
    }
    return true;
}

void Evictor::shrink() {
    while (is_over_room() && evict_one(std::nullopt)) continue;
}

bool Evictor::evict_one(const std::optional<Incoming>& incoming) {
    std::vector<Leaf> leaves = index_.oldest_leaves(incoming ? incoming->path_end : 0);
    std::vector<Leaf> unreadable = leaves;
    std::erase_if(unreadable, [&](const Leaf& leaf) {
        return (incoming && leaf.model == incoming->model) || folder_.is_in_use(leaf.model);
    });

    cache::OldestLeaves oldest;
    cache::TierUsage usage{
        .budget = room_, .held = index_.charged_bytes(), .documents = index_.document_bytes()};
    if (!unreadable.empty()) {
        leaves = std::move(unreadable);
    } else if (incoming) {
        oldest.add(incoming->role, index_.clock());
        usage.held += incoming->charge;
        if (incoming->role == cache::Role::document) usage.documents += incoming->charge;
    }
    for (const Leaf& leaf : leaves) oldest.add(leaf.role, leaf.used);
    const std::optional<cache::Role> role = cache::role_to_evict(oldest, usage);
    std::erase_if(leaves, [&](const Leaf& leaf) { return leaf.role != role; });
    if (leaves.empty()) return false;
    const std::optional<IndexRow> victim = index_.find(std::ranges::min(leaves, {}, &Leaf::used).id);
    if (!victim) return false;

    const std::vector<DocumentMark> marks = index_.marks_on(victim->id);
    folder_.erase(index_, *victim, remembered_);
    for (const DocumentMark& mark : marks) {
        if (cache::is_coincidental_match(mark.span, victim->header.begin)) unmark_above(*victim, mark.span);
    }
    return true;
}

/// The first records of most prompts are shared, and are never evicted. They would collect the marks of every
/// document that was ever cached, until those filled the budget.
void Evictor::unmark_above(const IndexRow& row, const DocumentSpan& span) {
    for (int64_t id = row.above; index_.unmark_coincidence(id, span);)
        id = index_.find(id).value_or(IndexRow()).above;
}

}  // namespace reprise::disk
