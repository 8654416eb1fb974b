#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "app/loaded_model.h"
#include "app/request_log.h"
#include "cache/disk/maintenance.h"
#include "cache/disk/weight_folder.h"
#include "documents/saved_answers.h"
#include "documents/token_files.h"

namespace reprise::app {

/// A store's caches as a whole: the disk cache and packed weights of every model, and the request log. None
/// of it needs a model, and other processes may be using the folder. Any thread may call.
class CacheService {
public:
    /// Unless `persists_log`, this process's requests are recorded in memory alone.
    CacheService(const RuntimeOptions& options, bool persists_log)
        : folder_(options.cache_folder()),
          request_log_(folder_, persists_log),
          weights_(options.store),
          token_files_(options.store),
          saved_answers_(options.store) {}

    [[nodiscard]] RequestLog& request_log() { return request_log_; }

    /// Throws Error if the index cannot be read.
    [[nodiscard]] disk::DiskUsage disk_usage() const { return disk::usage(folder_); }

    /// Packed weights belong to no tenant.
    [[nodiscard]] disk::WeightUsage weight_usage() const { return weights_.usage(); }
    void clear_weights() { weights_.clear(); }

    /// Checks every tenant's records and all packed weights, and removes the damaged ones.
    [[nodiscard]] disk::VerifyReport verify() {
        disk::VerifyReport report = disk::verify(folder_);
        report.damaged_weights = weights_.verify();
        report.sound_weights = weights_.usage().files;
        return report;
    }

    /// Removes a tenant's state from the disk and its requests from the log, or those of all tenants if none
    /// is named. A loaded model's RAM must be cleared first.
    void clear_folder(const std::optional<std::string>& tenant) {
        request_log_.clear(tenant);
        disk::clear(folder_, tenant);
        token_files_.clear(tenant);
        saved_answers_.clear(tenant);
    }

private:
    std::filesystem::path folder_;
    RequestLog request_log_;
    disk::WeightFolder weights_;
    documents::TokenFiles token_files_;
    documents::SavedAnswers saved_answers_;
};

}  // namespace reprise::app
