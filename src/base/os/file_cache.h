#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>

#include "base/key.h"
#include "base/os/file.h"

namespace reprise {

/// Keeps large files that can be computed again, each under the key of its content, and shares them between
/// processes. Any thread may call.
class FileCache {
public:
    struct Entry {
        Key key;
        File file;        ///< Starts with the content. While it is open, it is not evicted.
        FileStamp stamp;  ///< The content is right for as long as the file has this stamp.
    };

    using Sink = std::function<void(std::span<const std::byte>)>;

    /// Passes the content to a sink, piece by piece.
    using Producer = std::function<void(const Sink&)>;

    FileCache() = default;
    FileCache(const FileCache&) = delete;
    FileCache& operator=(const FileCache&) = delete;
    virtual ~FileCache() = default;

    /// Opens the file of `key`, whose content has `bytes`. If there is no intact one, `produce` makes it.
    /// Returns nothing if it cannot be kept. If `produce` throws FileChanged, so does this.
    virtual std::optional<Entry> open(const Key& key, uint64_t bytes, const Producer& produce) = 0;

    /// Reads the whole file. If its content is still right, renews the stamp and returns true.
    virtual bool recheck(Entry& entry) = 0;

    /// Removes a file that has proved unreliable, so that open() makes it again.
    virtual void discard(const Entry& entry) = 0;
};

}  // namespace reprise
