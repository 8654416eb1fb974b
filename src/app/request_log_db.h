#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "app/request_log.h"
#include "base/sqlite.h"

namespace reprise::app {

/// The database behind a RequestLog, whose calls these are. One thread at a time may call, and every call may
/// throw sqlite::DatabaseError.
class RequestLogDb {
public:
    explicit RequestLogDb(const std::filesystem::path& path);

    /// Adds records, each with its tenant, and drops the oldest of the tenant that has the most.
    void add(std::span<const std::pair<std::string, RequestRecord>> records);

    std::vector<RequestRecord> records(const std::string& tenant);
    std::vector<MinuteTotals> minutes(const std::string& tenant);
    std::optional<double> prefill_ms_per_token(const std::string& tenant, const std::string& model);
    void forget_texts(const std::string& tenant);
    void clear(const std::optional<std::string>& tenant);

private:
    void insert(const std::string& tenant, const RequestRecord& record);
    void trim();

    sqlite::Database database_;
};

}  // namespace reprise::app
