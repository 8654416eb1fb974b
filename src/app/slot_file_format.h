#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "base/key.h"
#include "kv/snapshot.h"

// A slot file is one sequence, and stands alone. It is the user's data: its tokens and images come first,
// under a checksum of their own and in a form that later versions must go on reading. Its state may be
// recomputed.
namespace reprise::app {

/// What shaped a sequence's state. See engine::EngineTraits.
struct StateOrigin {
    Key weights{};
    std::string settings;
    std::string build;
};

struct SlotFile {
    kv::Snapshot snapshot;     ///< Its tenant is not stored, and of a document only the digest and ends.
    size_t prompt_length = 0;  ///< The tokens after these were generated.
    std::vector<std::string> images;  ///< The files of those that the tokens stand for.
    bool has_own_adapters = false;    ///< Whether they were not those that the server applied by default.
    bool is_uncached = false;         ///< Whether its request was to leave nothing in the cache.
    bool has_state = true;            ///< If not, the snapshot has only tokens.
    uint64_t bytes = 0;               ///< Of a file that was read.
};

/// Replaces the file at `path` whole, or throws Error and leaves it as it was. Returns its size.
uint64_t write_slot_file(const std::filesystem::path& path, const StateOrigin& origin, const SlotFile& slot,
                         const kv::KvSpec& shape);

/// Leaves out the state of another build. Throws an `invalid` Error that names the cause if the file is
/// missing, damaged, of other weights or settings, or has `context` tokens or more.
SlotFile read_slot_file(const std::filesystem::path& path, const StateOrigin& origin, size_t context,
                        kv::KvPool& memory);

}  // namespace reprise::app
