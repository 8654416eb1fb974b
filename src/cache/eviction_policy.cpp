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
        !protects_documents &&
        usage.held - std::min(usage.held, usage.documents) <= conversation_share(usage.budget);
    // The cap keeps an unlimited budget from overflowing.
    const uint64_t budget =
        std::min(usage.budget, std::numeric_limits<uint64_t>::max() / (2 * kConversationTurnovers));
    const auto head_start = [&](Role role) -> uint64_t {
        if (role == Role::document) return protects_documents ? kDocumentTurnovers * budget : 0;
        // Documents that are over their share can only be reached through their follow-ups.
        return role == Role::conversation && protects_conversations ? kConversationTurnovers * budget : 0;
    };

    std::optional<Role> victim;
    uint64_t earliest = 0;
    for (const Role role : kRoles) {
        const std::optional<uint64_t> used = leaves.of(role);
        if (!used) continue;
        const uint64_t time = *used + head_start(role);
        if (victim && time >= earliest) continue;
        victim = role;
        earliest = time;
    }
    return victim;
}

}  // namespace reprise::cache
