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

/// The text around the first place where a prompt differs from the nearest known one.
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
    double saved_ms = 0;   ///< Estimated by the log.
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

    /// Unless it `persists`, records are kept in memory. Only adding a record ever creates the file.
    explicit RequestLog(const std::filesystem::path& folder, bool persists = true);
    RequestLog(const RequestLog&) = delete;
    RequestLog& operator=(const RequestLog&) = delete;

    /// Writes what is still queued.
    ~RequestLog();

    /// Only queues the record, and so never waits for the disk. The calls below see it at once.
    void add(std::string tenant, RequestRecord record);

    /// Newest first.
    std::vector<RequestRecord> records(const std::string& tenant);

    /// Oldest first.
    std::vector<MinuteTotals> minutes(const std::string& tenant);

    /// The recent prefill time of `model` in milliseconds per token, if it has prefilled enough to tell.
    std::optional<double> prefill_ms_per_token(const std::string& tenant, const std::string& model);

    /// Erases the tenant's prompt diffs, including those of this process's requests that are still running.
    void forget_texts(const std::string& tenant);

    /// Erases all that is known of a tenant, or of every one.
    void clear(const std::optional<std::string>& tenant);

private:
    class Impl;
    std::unique_ptr<Impl> impl_;
};

}  // namespace reprise::app
