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
    enum class Kind : uint8_t {
        outage,   ///< The remote is down or silent, or lets nobody in.
        refusal,  ///< It works, but would not do this. It may be full.
        overdue,  ///< The caller could wait no longer.
    };

    RemoteError(Kind kind, const std::string& message)
        : Error(ErrorKind::unavailable, message), kind_(kind) {}
    [[nodiscard]] Kind kind() const { return kind_; }

private:
    Kind kind_;
};

/// How long a call may take.
struct Timeout {
    std::chrono::milliseconds silence;  ///< Without a byte moving.
    Clock::time_point deadline = Clock::time_point::max();
    std::stop_token stop;

    /// Throws if it has run out, given when a byte last moved.
    void check(Clock::time_point last_progress) const {
        const Clock::time_point now = Clock::now();
        if (now - last_progress > silence) throw RemoteError(RemoteError::Kind::outage, "it does not answer");
        if (now > deadline || stop.stop_requested())
            throw RemoteError(RemoteError::Kind::overdue, "it is too slow");
    }
};

// The silence that a waiting request bears, that upkeep does, and that a write does: a service may take
// seconds to find room for one while it answers all else.
inline constexpr std::chrono::milliseconds kBriefSilence{700};
inline constexpr std::chrono::milliseconds kLongSilence{2500};
inline constexpr std::chrono::milliseconds kWriteSilence{20'000};

enum class Retention : uint8_t {
    cached,  ///< The remote may expire or evict it.
    permanent,
};

struct BucketObject {
    std::string name;
    std::vector<std::byte> bytes;
};

struct BucketListing {
    std::string folder;
    std::string prefix;  ///< Of the entries that are wanted.
    size_t most = std::numeric_limits<size_t>::max();
};

/// Objects named FOLDER/ENTRY, in Valkey or S3. A call works on all of its items at once, and is safe to
/// repeat. Any thread may call, and every call may throw RemoteError.
class Bucket {
public:
    virtual ~Bucket() = default;

    /// Tells this bucket from others. It holds no credential.
    [[nodiscard]] virtual std::string address() const = 0;

    /// How many names has() can ask about in one round trip.
    [[nodiscard]] virtual size_t width() const = 0;

    /// Each object appears whole or not at all.
    virtual void put(std::span<const BucketObject> uploads, Retention retention, const Timeout& timeout) = 0;

    /// Calls `sink` for each object that exists, roughly in order and perhaps on several threads.
    using Sink = std::function<void(size_t index, std::span<const std::byte> bytes)>;
    virtual void get(std::span<const std::string> names, uint64_t expected_bytes, const Sink& sink,
                     const Timeout& timeout) = 0;

    /// Counts as a use, where the remote keeps track of that.
    virtual std::vector<bool> has(std::span<const std::string> names, Retention retention,
                                  const Timeout& timeout) = 0;

    /// The entries of each, in order. A cached object may be gone, and still be listed.
    virtual std::vector<std::vector<std::string>> list(std::span<const BucketListing> listings,
                                                       const Timeout& timeout) = 0;

    virtual void remove(std::span<const std::string> names, const Timeout& timeout) = 0;

    /// What is wrong with how the remote is set up, or an empty string.
    virtual std::string advice(const Timeout& timeout) = 0;

    std::vector<std::string> entries(const BucketListing& listing, const Timeout& timeout) {
        return list({&listing, 1}, timeout).front();
    }
};

}  // namespace reprise::remote
