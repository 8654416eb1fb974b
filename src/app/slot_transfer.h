#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>

#include "scheduler/engine_client.h"

// Moves a slot's state between the scheduler and a file. Any thread may call. Both functions wait until the
// slot is idle, and do their file I/O on the calling thread.
namespace reprise::app {

struct SlotTransfer {
    size_t tokens = 0;
    uint64_t bytes = 0;  ///< The size of the file.
};

/// Writes the slot's tokens and their state. A slot that another tenant used counts as empty. An existing
/// file at `path` survives any failure, and an empty slot may not replace it.
SlotTransfer save_slot_file(scheduler::EngineClient& client, const std::string& tenant, size_t slot,
                            const std::filesystem::path& path);

/// Puts a file's tokens in the slot and their state in the cache. State from another build or engine is
/// recomputed. Throws an `invalid` Error, and changes nothing, if the file is missing or damaged, or was
/// saved with other weights, settings or adapters.
SlotTransfer restore_slot_file(scheduler::EngineClient& client, const std::string& tenant, size_t slot,
                               const std::filesystem::path& path);

}  // namespace reprise::app
