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

/// Brings files into the documents, and tells what came of each.
///
/// Texts are first stored, which is quick, and then read, which may take hours. So an interrupted run has
/// lost no text, the time left is known from the tokens, and the next run sees from the cache what is still
/// to do. A file that cannot be used is reported and passed over. Any other failure is thrown.
///
/// Others may change the documents meanwhile. Each change here names the version that it is meant for, and
/// reading writes nothing, so theirs are never undone.
class Ingest {
public:
    explicit Ingest(const Options& options);

    [[nodiscard]] const FileUrls& urls() const { return urls_; }

    /// All the entries by id, as they were at the first call. Asking also saves a call for each file.
    const std::map<std::string, Json>& list();

    void store(std::span<const SourceFile> sources);

    /// `id` must be one that list() gave.
    void remove(const std::string& id);

    /// Reads what store() found not to be cached.
    void read();

    void report_failure(const std::string& file, const Error& failure);

    /// Prints the outcome, and returns the exit status: that of the first failure, if there was one.
    int finish();

private:
    void store(const SourceFile& source, const std::string& text, Json entry);
    Json find(const std::string& id);
    bool is_sound(const Json& entry);
    Json put(const SourceFile& source, const std::string& text, const std::string& use, const Json& earlier);
    void tell(const std::string& change, const std::string& id);

    /// Made when first needed, so that a slip in a file's name is told before a model is loaded.
    Client& client();

    const Options& options_;
    ModelUse model_use_;
    std::unique_ptr<Client> client_;
    std::optional<std::map<std::string, Json>> listed_;
    FileUrls urls_;
    std::vector<size_t> unread_;  ///< Indices into `entries_`.
    ProgressBar stored_{ProgressBar::Unit::files};

    Json entries_ = Json::array();
    Json deleted_ = Json::array();
    Json failures_ = Json::array();
    std::map<std::string, size_t> counts_;  ///< By change.
    size_t read_tokens_ = 0;
    double read_ms_ = 0;
    int status_ = 0;
};

}  // namespace reprise::cli
