#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "base/document_span.h"
#include "base/os/env.h"
#include "cache/disk/budget.h"
#include "cache/disk/index.h"

// Operations on a cache folder that need no model. Servers may be using the folder meanwhile. None of these
// creates a folder that does not exist.
namespace reprise::disk {

struct DiskUsage {
    DiskShare all;
    std::map<std::string, DiskShare> tenants;
};

/// The bytes charged to the budget, in all and by tenant. Throws Error if the index cannot be read.
DiskUsage usage(const std::filesystem::path& folder, Env& env = Env::system());

/// The same by model, for one tenant or for all.
std::map<ModelId, uint64_t> bytes_by_model(const std::filesystem::path& folder,
                                           const std::optional<std::string>& tenant,
                                           Env& env = Env::system());

struct VerifyReport {
    DiskShare sound;
    uint64_t damaged = 0;
    uint64_t missing = 0;           ///< Records that the index lists, and that have no file.
    uint64_t strays = 0;            ///< Files that the index does not list.
    bool is_index_damaged = false;  ///< If so, all records were discarded with it.

    // Files of a WeightFolder, for a caller that checks that too.
    uint64_t sound_weights = 0;
    uint64_t damaged_weights = 0;

    [[nodiscard]] bool is_clean() const {
        return damaged + missing + strays + damaged_weights == 0 && !is_index_damaged;
    }
};

/// Checks the index and every record, and removes what is damaged, missing or stray. A record that meets an
/// I/O error is kept, and after checking the rest this throws an Error that counts them.
VerifyReport verify(const std::filesystem::path& folder, Env& env = Env::system());

/// Removes the records of one tenant or of all, under every model, and returns their size. Throws Error if it
/// cannot.
DiskShare clear(const std::filesystem::path& folder, const std::optional<std::string>& tenant,
                Env& env = Env::system());

/// The same for one model's records, of every tenant.
void clear_model(const std::filesystem::path& folder, ModelId model, Env& env = Env::system());

/// Evicts records to make room for `file`, whose disk is full, until `bytes` are freed or no record is left.
/// Returns whether any room was freed on that disk.
bool make_room_for(const std::filesystem::path& file, const std::filesystem::path& folder, uint64_t bytes,
                   Env& env = Env::system());

/// Throws Error if forget() would fail now, as when the index stays locked or is read-only.
void require_writable(const std::filesystem::path& folder, Env& env = Env::system());

/// Removes what the folder has of a deleted or replaced document. Returns false if that was done
/// before. Throws Error if it cannot.
bool forget(const std::filesystem::path& folder, const Invalidation& invalidation, Env& env = Env::system());

}  // namespace reprise::disk
