#pragma once

#include <cstdint>
#include <filesystem>
#include <utility>

namespace reprise::documents {

/// A file that only reserves disk space. Deleting a document needs a journal as large as it is, and
/// releasing the reserve makes room for that on a full disk. No call fails: without free space, the reserve
/// is just smaller.
class SpaceReserve {
public:
    explicit SpaceReserve(std::filesystem::path path) : path_(std::move(path)) {}

    /// Grows until it is large enough for deleting a document of `bytes`.
    void grow_for(uint64_t bytes);

    /// Frees the space until the next grow_for(). False if none was reserved.
    bool release();

private:
    std::filesystem::path path_;
    uint64_t wanted_ = 0;
};

}  // namespace reprise::documents
