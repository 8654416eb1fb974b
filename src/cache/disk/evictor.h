#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "cache/disk/folder.h"

namespace reprise::disk {

/// Evicts leaves to keep the records within their room: first those of models that no process has loaded, and
/// within that in the order of eviction_policy.h. Each call needs a transaction.
class Evictor {
public:
    /// A record that is about to be added.
    struct Incoming {
        ModelId model = 0;
        cache::Role role = cache::Role::conversation;
        uint64_t charge = 0;
        int64_t path_end = 0;  ///< The last row of its sequence, which is not evicted.
    };

    /// See Index::remove for `remembered`.
    Evictor(const CacheFolder& folder, Index& index, uint64_t room, size_t remembered)
        : folder_(folder), index_(index), room_(room), remembered_(remembered) {}

    /// Returns false if the record cannot fit, or would itself be the next to be evicted.
    bool make_room(const Incoming& incoming);

    [[nodiscard]] bool is_over_room() { return index_.charged_bytes() > room_; }

    /// Evicts until the records fit.
    void shrink();

private:
    bool evict_one(const std::optional<Incoming>& incoming);
    void unmark_above(const IndexRow& row, const DocumentSpan& span);

    const CacheFolder& folder_;
    Index& index_;
    uint64_t room_;
    size_t remembered_;
};

}  // namespace reprise::disk
