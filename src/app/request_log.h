#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cache/disk/maintenance.h"

namespace reprise::app {

/// The text around the first place where a prompt leaves a known one.
struct PromptDiff {
    static constexpr size_t kMaxBytes = 120;  ///< Of each part.

    std::string before;
    std::string sent;
    std::string known;
};

/// What the cache did for one request.
struct RequestRecord {
    std::chrono::system_clock::time_point arrival;
    std::string model;
    std::string route;
    bool is_finished = true;
    int64_t prompt_tokens = 0;
    int64_t reused_tokens = 0;
    int64_t read_tokens = 0;
    int64_t matched_tokens = 0;
    std::string source;
    std::string reason;
    double restore_ms = 0;
    double prompt_ms = 0;  ///< Restoring included.
    double saved_ms = 0;   ///< The history's own estimate.
    std::optional<PromptDiff> difference;
};

/// The sums of the requests of one minute.
struct MinuteTotals {
    int64_t start = 0;  ///< In Unix seconds.
    int64_t requests = 0;
    int64_t reused_tokens = 0;
    int64_t read_tokens = 0;
    double saved_ms = 0;
};

/// Each tenant's latest requests, in a file of the cache folder that processes share. It needs no model.
///
/// Any thread may call, and no call fails: a damaged file starts again empty, and memory stands in for one
/// that cannot be written.
class RequestLog {
public:
    static constexpr uint64_t kMaxBytes = disk::kRequestLogBytes;

    /// Unless it `persists`, requests are noted in memory. Only noting ever makes the file.
    explicit RequestLog(const std::filesystem::path& folder, bool persists = true);
    RequestLog(const RequestLog&) = delete;
    RequestLog& operator=(const RequestLog&) = delete;

    /// Writes what is still queued.
    ~RequestLog();

    /// Only queues it, and so never waits for the disk. The calls below see it.
    void note(std::string tenant, RequestRecord lookup);

    /// Newest first.
    std::vector<RequestRecord> lookups(const std::string& tenant);

    /// Oldest first.
    std::vector<MinuteTotals> minutes(const std::string& tenant);

    /// The milliseconds that `model` has lately taken to read a token, if it has read enough to tell.
    std::optional<double> pace(const std::string& tenant, const std::string& model);

    /// Erases the tenant's differences, also those of this process's requests that are yet to be noted.
    void forget_texts(const std::string& tenant);

    /// Erases all that is known of a tenant, or of every one.
    void clear(const std::optional<std::string>& tenant);

private:
    class Keeper;
    std::unique_ptr<Keeper> keeper_;
};

}  // namespace reprise::app
