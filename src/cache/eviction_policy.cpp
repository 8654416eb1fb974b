#include "cache/eviction_policy.h"

#include <algorithm>
#include <limits>

namespace reprise::cache {

void OldestLeaves::add(Role role, uint64_t used) {
    std::optional<uint64_t>& oldest = used_.at(static_cast<size_t>(role));
    oldest = std::min(oldest.value_or(used), used);
}

std::optional<Role> role_to_evict(const OldestLeaves& leaves, const TierUsage& usage) {
    const bool protects_documents = usage.documents <= document_share(usage.budget);
    const bool protects_conversations =
        usage.held - std::min(usage.held, usage.documents) <= conversation_share(usage.budget);
    const auto is_protected = [&](Role role) {
        if (role == Role::document) return protects_documents;
        // Documents over their share can only be reached through their follow-ups.
        return protects_conversations && (role == Role::conversation || protects_documents);
    };
    // A protected leaf counts as used this much later. The cap keeps an unlimited budget from overflowing.
    constexpr uint64_t kMaxBudget = std::numeric_limits<uint64_t>::max() / (2 * kProtectedTurnovers);
    const uint64_t head_start = kProtectedTurnovers * std::min(usage.budget, kMaxBudget);

    std::optional<Role> victim;
    uint64_t earliest = 0;
    for (const Role role : kRoles) {
        const std::optional<uint64_t> used = leaves.of(role);
        if (!used) continue;
        const uint64_t time = *used + (is_protected(role) ? head_start : 0);
        if (victim && time >= earliest) continue;
        victim = role;
        earliest = time;
    }
    return victim;
}

}  // namespace reprise::cache
