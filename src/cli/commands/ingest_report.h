#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <string>

#include "base/error.h"
#include "cli/client/client.h"
#include "cli/commands/file_filter.h"

namespace reprise::cli {

/// What one run of an Ingest has done.
struct IngestReport {
    Json entries = Json::array();  ///< Each with its `change`.
    Json deleted = Json::array();
    Json skipped = Json::array();
    Json failures = Json::array();
    Json unread = Json::array();            ///< The ids that the cache has no room for.
    std::map<std::string, size_t> changes;  ///< The number of documents for each kind of change.
    std::map<Skip, size_t> skips;
    std::set<std::string> retries;  ///< The files that failed for a reason that may pass.
    size_t read_tokens = 0;
    double read_ms = 0;
    int status = 0;  ///< The exit status of the first failure.

    void add_skip(const std::string& file, Skip reason);
    void add_failure(const std::string& file, const Error& failure);

    [[nodiscard]] bool is_empty() const { return changes.empty() && skips.empty() && failures.empty(); }

    /// What --json prints.
    [[nodiscard]] Json json() const;

    /// As in "3 added, 2 skipped (1 picture, 1 empty). Read 612 tokens in 0.80 s." It must not be empty.
    [[nodiscard]] std::string summary() const;
};

/// Tells the user what a plan of the HTTP API means.
void announce_plan(const Json& plan);

}  // namespace reprise::cli
