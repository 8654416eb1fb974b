#pragma once

#include <cstddef>
#include <cstdint>

#include "kv/kv_pool.h"

// How many stored documents a tier keeps whatever else it is given, for callers that prefill a shelf and must
// stop at what fits. Documents fit if their document_bytes() add up to no more than the room.
namespace reprise::cache {

/// The room in a RAM tier with this budget.
uint64_t ram_document_room(uint64_t budget);

/// The room in a disk tier with this budget.
uint64_t disk_document_room(uint64_t budget);

/// At least what the state of a document takes of either room, if its prompt has this many tokens. RAM also
/// holds interval checkpoints, which are not counted.
uint64_t document_bytes(const kv::KvSpec& shape, size_t tokens);

}  // namespace reprise::cache
