#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "base/error.h"

namespace reprise::remote {

using Clock = std::chrono::steady_clock;

/// What a Bucket throws. The message holds no credential.
class RemoteError : public Error {
public:
    enum class Cause : uint8_t {
        outage,             ///< The remote is down, does not answer, or refuses to log us in.
        rejected,           ///< It is up, but refused this operation. It may be full.
        deadline_exceeded,  ///< The caller's deadline passed, or it asked to stop.
    };

    RemoteError(Cause cause, const std::string& message)
        : Error(ErrorKind::unavailable, message), cause_(cause) {}
    [[nodiscard]] Cause cause() const { return cause_; }

private:
    Cause cause_;
};

/// How long a call may take.
struct Timeout {
    std::chrono::milliseconds idle;  ///< The longest time without a byte sent or received.
    Clock::time_point deadline = Clock::time_point::max();
    std::stop_token stop;

    /// Throws RemoteError if a limit is reached. `last_progress` is when a byte was last transferred.
    void check(Clock::time_point last_progress) const {
        const Clock::time_point now = Clock::now();
        if (now - last_progress > idle) throw RemoteError(RemoteError::Cause::outage, "it does not answer");
        if (now > deadline || stop.stop_requested())
            throw RemoteError(RemoteError::Cause::deadline_exceeded, "it is too slow");
    }
};

// Idle timeouts for reads that block a request, for maintenance, and for writes. A service may take seconds
// to find space for a write, while it answers everything else at once.
inline constexpr std::chrono::milliseconds kReadTimeout{700};
inline constexpr std::chrono::milliseconds kMaintenanceTimeout{2500};
inline constexpr std::chrono::milliseconds kWriteTimeout{20'000};

enum class Retention : uint8_t {
    cached,  ///< The remote may expire or evict it.
    permanent,
    urgent,  ///< Permanent, and stored even if the remote is full, where it can be. For what a deletion
             ///< writes.
};

struct BucketObject {
    std::string name;
    std::vector<std::byte> bytes;
};

struct BucketListing {
    std::string folder;
    std::string prefix;  ///< Only entries that start with this are listed.
    size_t max_entries = std::numeric_limits<size_t>::max();
};

/// An object store in Valkey or S3, with names of the form FOLDER/ENTRY. Each call handles its items as one
/// batch, and is idempotent. Any thread may call, and every call may throw RemoteError.
class Bucket {
public:
    virtual ~Bucket() = default;

    /// Identifies the bucket. It holds no credential.
    [[nodiscard]] virtual std::string address() const = 0;

    /// How many names has() can ask about in one round trip.
    [[nodiscard]] virtual size_t max_batch_size() const = 0;

    /// Each object is written atomically.
    virtual void put(std::span<const BucketObject> uploads, Retention retention, const Timeout& timeout) = 0;

    /// Calls `sink` for each object that exists, roughly in order and perhaps on several threads.
    using Sink = std::function<void(size_t index, std::span<const std::byte> bytes)>;
    virtual void get(std::span<const std::string> names, uint64_t expected_bytes, const Sink& sink,
                     const Timeout& timeout) = 0;

    /// Whether each object exists. This also renews its time to live, where the remote has one.
    virtual std::vector<bool> has(std::span<const std::string> names, Retention retention,
                                  const Timeout& timeout) = 0;

    /// The sorted entries of each listing. A cached object that was evicted may still be listed.
    virtual std::vector<std::vector<std::string>> list(std::span<const BucketListing> listings,
                                                       const Timeout& timeout) = 0;

    virtual void remove(std::span<const std::string> names, const Timeout& timeout) = 0;

    /// Contacts the remote, and returns a warning about its configuration, or an empty string.
    virtual std::string check_config(const Timeout& timeout) = 0;

    std::vector<std::string> entries(const BucketListing& listing, const Timeout& timeout) {
        return list({&listing, 1}, timeout).front();
    }
};

}  // namespace reprise::remote
