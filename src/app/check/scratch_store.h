#pragma once

#include <filesystem>

#include "base/os/file.h"

namespace reprise::check {

/// An empty store that stands in for the user's, on the same file system, and is removed with this object.
///
/// It has links to the packed weights of the user's store. So a large model is not packed again, and shares
/// its memory with a server that is running it.
class ScratchStore {
public:
    /// Makes a hidden folder in `store`, or in its nearest parent that exists. Removes any that a killed
    /// process has left there. Throws an `unavailable` Error if it cannot be made.
    explicit ScratchStore(const std::filesystem::path& store);
    ScratchStore(const ScratchStore&) = delete;
    ScratchStore& operator=(const ScratchStore&) = delete;
    ~ScratchStore() { remove(); }

    [[nodiscard]] const std::filesystem::path& path() const { return folder_.path(); }

    /// Has the system forget the cached state that it holds in memory, so that reading it takes the disk's
    /// own time. No model may be using the store.
    void drop_from_page_cache() const;

    /// For a process that will end without running destructors. Any thread may call. It does not throw.
    void remove() const;

private:
    File folder_;  ///< Locked, which tells other processes that it is in use.
};

}  // namespace reprise::check
