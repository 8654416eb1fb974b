#pragma once

#include <cstdint>
#include <filesystem>

#include "base/os/file.h"

// Calls that only a real file has, and so are not part of Env.
namespace reprise {

enum class LockKind : uint8_t { shared, exclusive };

/// Takes an advisory lock on a file or folder, which lasts until `file` is closed. False if another has one
/// that conflicts. On a file system without locks it always succeeds.
bool try_lock(const File& file, LockKind kind);

/// Takes a shared advisory lock on one offset of a file or folder, until `file` is closed. The offset may lie
/// anywhere below 2^63. On a file system without locks it does nothing.
void lock_offset(const File& file, int64_t offset);

/// Whether any other open file, in any process, has that lock. True if the file system cannot tell.
bool is_offset_locked(const File& file, int64_t offset);

/// Sets the time of the last modification to now, if that is allowed.
void touch(const File& file);

/// Allocates the disk space of a new file, if its file system can. Throws IoError if there is not enough.
void preallocate(const File& file, uint64_t bytes);

/// Starts writing the file's dirty pages to the disk, and waits for all but the last few before `end`. A
/// writer that calls this as it goes does not fill memory with pages that cannot be reclaimed. Throws
/// IoError.
void write_behind(const File& file, uint64_t end);

/// Writes the file's dirty pages, and drops all from the page cache if its file system allows that.
void drop_from_page_cache(const File& file);

/// Whether files in `folder` are held in RAM, as on tmpfs. One that does not exist yet is judged by its
/// parent.
bool is_ram_disk(const std::filesystem::path& folder);

}  // namespace reprise
