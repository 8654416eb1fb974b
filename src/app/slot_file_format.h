#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "base/key.h"
#include "kv/snapshot.h"

// A slot file is a self-contained copy of one sequence. It is user data: its tokens and images come first,
// under their own checksum, in a format that later versions must keep reading. Its KV state follows, and can
// be recomputed.
namespace reprise::app {

/// What a sequence's KV state depends on. See engine::EngineTraits.
struct StateOrigin {
    Key weights{};
    std::string settings;
    std::string build;
};

struct SlotFile {
    kv::Snapshot snapshot;     ///< Stored without its tenant, and with only each document's digest and range.
    size_t prompt_length = 0;  ///< The tokens after these were generated.
    std::vector<std::string> images;  ///< The encoded files of the images in the tokens.
    bool has_own_adapters = false;    ///< Whether its adapters differed from the server's defaults.
    bool is_uncached = false;         ///< Whether its request had `use_cache` off.
    bool has_state = true;            ///< If not, the snapshot has only tokens.
    uint64_t bytes = 0;               ///< The file's size. Set by read_slot_file().
};

/// Atomically replaces the file at `path`, or throws Error and leaves it as it was. Returns its size.
uint64_t write_slot_file(const std::filesystem::path& path, const StateOrigin& origin, const SlotFile& slot,
                         const kv::KvSpec& shape);

/// Skips the KV state if another build saved it. Throws an `invalid` Error that names the cause if the file
/// is missing or damaged, was saved with other weights or settings, or has `context` tokens or more.
SlotFile read_slot_file(const std::filesystem::path& path, const StateOrigin& origin, size_t context,
                        kv::KvPool& memory);

}  // namespace reprise::app
