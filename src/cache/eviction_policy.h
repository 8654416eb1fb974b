#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

// What a full tier evicts. RAM and the disk each keep their own leaves in order, and both decide here.
//
// Eviction is least recently used first, with two exceptions. Stored documents are protected while they take
// at most half of the tier, so that traffic does not flush them. All other state, called conversations, is
// protected while it takes at most a quarter, so that reading a shelf does not flush it. Protection ages.
namespace reprise::cache {

// Protection lets a leaf outlast those that were used later, by up to this many fillings of the tier. A shelf
// that is read in one go can be very large, so conversations get longer.
inline constexpr uint64_t kDocumentTurnovers = 8;
inline constexpr uint64_t kConversationTurnovers = 32;

constexpr uint64_t document_share(uint64_t budget) {
    return budget / 2;
}

constexpr uint64_t conversation_share(uint64_t budget) {
    return budget / 4;
}

/// What a piece of cached state is kept for. The values are stored on disk.
enum class Role : uint8_t {
    conversation = 0,
    follow_up = 1,  ///< A conversation that continues a stored document, and so must be evicted before it.
    document = 2,
};

inline constexpr std::array kRoles{Role::conversation, Role::follow_up, Role::document};

/// When the least recently used leaf of each role was last used. A tier's clock counts the bytes of new state
/// that it is offered, and one for each use.
class OldestLeaves {
public:
    void add(Role role, uint64_t used);
    [[nodiscard]] std::optional<uint64_t> of(Role role) const { return used_.at(static_cast<size_t>(role)); }

private:
    std::array<std::optional<uint64_t>, kRoles.size()> used_;
};

/// In bytes.
struct TierUsage {
    uint64_t budget = 0;
    uint64_t held = 0;
    uint64_t documents = 0;  ///< The part of `held` whose role is `document`.
};

/// The role whose least recently used leaf is to be evicted. Nothing if there is no leaf.
std::optional<Role> role_to_evict(const OldestLeaves& leaves, const TierUsage& usage);

}  // namespace reprise::cache
