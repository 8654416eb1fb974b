#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "app/loaded_model.h"
#include "app/request_log.h"
#include "cache/disk/maintenance.h"

namespace reprise::app {

/// A store's cache folder as a whole: the disk cache of every model, and the request log. None of it needs a
/// model, and other processes may be using the folder. Any thread may call.
class CacheService {
public:
    /// Unless `persists_log`, this process's requests are recorded in memory alone.
    CacheService(const std::filesystem::path& folder, bool persists_log)
        : folder_(folder), request_log_(folder, persists_log) {}

    [[nodiscard]] RequestLog& request_log() { return request_log_; }

    /// Throws Error if the index cannot be read.
    [[nodiscard]] disk::DiskUsage disk_usage() const { return disk::usage(folder_); }

    /// Checks every tenant's records, and removes the damaged ones.
    [[nodiscard]] disk::VerifyReport verify() const { return disk::verify(folder_); }

    /// Removes the tenant's state from the disk and from the RAM of `model`, and its requests from the log.
    void clear(const LoadedModel& model, const std::string& tenant) {
        model.scheduler.clear_ram(tenant);
        clear_folder(tenant);
    }

    /// The same for the disk and the log alone, and for all tenants if none is named.
    void clear_folder(const std::optional<std::string>& tenant) {
        request_log_.clear(tenant);
        disk::clear(folder_, tenant);
    }

private:
    std::filesystem::path folder_;
    RequestLog request_log_;
};

}  // namespace reprise::app
