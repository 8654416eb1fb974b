#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "cache/disk/request_log.h"
#include "base/sqlite.h"

namespace reprise::store {

/// The database behind a History, whose calls these are. One thread at a time may call, and every call may
/// throw sqlite::Failure.
class HistoryTables {
public:
    explicit HistoryTables(const std::filesystem::path& path);

    /// Adds lookups, each with its tenant, and drops the oldest of whoever has the most.
    void add(std::span<const std::pair<std::string, Lookup>> lookups);

    std::vector<Lookup> lookups(const std::string& tenant);
    std::vector<Minute> minutes(const std::string& tenant);
    std::optional<double> pace(const std::string& tenant, const std::string& model);
    void forget_texts(const std::string& tenant);
    void clear(const std::optional<std::string>& tenant);

private:
    void insert(const std::string& tenant, const Lookup& lookup);
    void trim();

    sqlite::Database database_;
};

}  // namespace reprise::store
