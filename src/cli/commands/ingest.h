#pragma once

#include <map>
#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "cli/client/connection.h"
#include "cli/commands/folder_files.h"
#include "cli/terminal/progress_bar.h"

namespace reprise::cli {

/// Stores files as documents, and reports what happened to each.
///
/// All texts are first stored, which is quick, and then prefilled, which may take hours. So an interrupted
/// run loses no text, the remaining time is known from the token counts, and the next run learns from the
/// cache what is left to do. A file that cannot be used is reported and skipped. Any other failure is thrown.
///
/// Others may change the documents meanwhile. Each change here names the version that it replaces, and a
/// prefill changes no document, so their changes are never undone.
class Ingest {
public:
    explicit Ingest(const Options& options);

    [[nodiscard]] const FileUrls& urls() const { return urls_; }

    /// All the documents by id, as they were at the first call. After this, store() needs no look-up for each
    /// file.
    const std::map<std::string, Json>& list();

    void store(std::span<const SourceFile> sources);

    /// `id` must be one that list() gave.
    void remove(const std::string& id);

    /// Prefills the documents that store() found not to be cached, as far as the cache has room for them.
    /// Unless that is quick, it first says how much state and time they need.
    void prefill();

    void report_failure(const std::string& file, const Error& failure);

    /// Prints the outcome, and returns the exit status: that of the first failure, if there was one.
    int finish();

private:
    void store(const SourceFile& source, const std::string& text, Json entry);
    std::vector<size_t> plan();
    Json find(const std::string& id);
    bool is_sound(const Json& entry);
    Json put(const SourceFile& source, const std::string& text, const std::string& use, const Json& earlier);
    void tell(const std::string& change, const std::string& id);

    /// Connects on first use, so that a mistyped file name is reported before a model is loaded.
    Client& client();

    const Options& options_;
    ModelUse model_use_;
    std::unique_ptr<Client> client_;
    std::optional<std::map<std::string, Json>> listed_;
    FileUrls urls_;
    std::vector<size_t> uncached_;  ///< Indices into `entries_`.
    ProgressBar stored_{ProgressBar::Unit::files};

    Json entries_ = Json::array();
    Json deleted_ = Json::array();
    Json failures_ = Json::array();
    Json unread_ = Json::array();           ///< The ids that the cache has no room for.
    std::map<std::string, size_t> counts_;  ///< The number of documents for each kind of change.
    size_t read_tokens_ = 0;
    double read_ms_ = 0;
    int status_ = 0;
};

}  // namespace reprise::cli
