#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "base/document_span.h"
#include "base/os/env.h"
#include "cache/disk/index.h"

// Care of a cache folder that needs no model. Servers may be using it meanwhile. None of these makes a folder
// that is not there.
namespace reprise::disk {

/// The part of the budget that is set aside for the request log, which lies in the same folder.
inline constexpr uint64_t kRequestLogBytes = uint64_t{256} << 10U;

struct DiskUsage {
    DiskShare all;
    std::map<std::string, DiskShare> tenants;
};

/// What the records take from the budget. Throws Error if the index cannot be read.
DiskUsage usage(const std::filesystem::path& folder, Env& env = Env::system());

struct VerifyReport {
    DiskShare sound;
    uint64_t damaged = 0;
    uint64_t missing = 0;           ///< Records that the index lists, and that have no file.
    uint64_t strays = 0;            ///< Files that the index does not list.
    bool is_index_damaged = false;  ///< If so, every record has gone with it.

    [[nodiscard]] bool is_clean() const { return damaged + missing + strays == 0 && !is_index_damaged; }
};

/// Reads the index and every record, and removes what is not sound. Throws Error if it cannot.
VerifyReport verify(const std::filesystem::path& folder, Env& env = Env::system());

/// Removes the records of a tenant or of all, under every model. Returns what went. Throws Error if it
/// cannot.
DiskShare clear(const std::filesystem::path& folder, const std::optional<std::string>& tenant,
                Env& env = Env::system());

/// Evicts records for the sake of `file`, which has met a full disk, until `bytes` are free or none is left.
/// Returns whether that has freed any room on the file's disk.
bool make_room_for(const std::filesystem::path& file, const std::filesystem::path& folder, uint64_t bytes,
                   Env& env = Env::system());

/// Throws Error if forget() would fail now, as when the index stays locked or is read-only.
void require_writable(const std::filesystem::path& folder, Env& env = Env::system());

/// Removes what the folder has of a deleted or replaced document. Returns false if that was done
/// before. Throws Error if it cannot.
bool forget(const std::filesystem::path& folder, const Invalidation& invalidation, Env& env = Env::system());

}  // namespace reprise::disk
