#pragma once

#include <cstdint>
#include <filesystem>
#include <utility>

namespace reprise::documents {

/// A file that only holds disk space. Deleting a document takes a journal as large as its text, and this
/// makes room for that on a disk that is full. No call fails: without the space, there is just less reserve.
class SpaceReserve {
public:
    explicit SpaceReserve(std::filesystem::path path) : path_(std::move(path)) {}

    /// Grows until it would do for a text of `bytes`.
    void cover(uint64_t bytes);

    /// Gives the space up until the next cover(). False if it held none.
    bool release();

private:
    std::filesystem::path path_;
    uint64_t wanted_ = 0;
};

}  // namespace reprise::documents
