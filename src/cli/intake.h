#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cli/connection.h"
#include "cli/folder_files.h"
#include "cli/progress_bar.h"
#include "core/error.h"

namespace reprise::cli {

/// Brings files into the documents, and tells what came of each.
///
/// Texts are first stored, which is quick, and then read, which may take hours. So an interrupted run has
/// lost no text, the time left is known from the tokens, and the next run sees from the cache what is still
/// to do. A file that cannot be used is reported and passed over. Any other failure is thrown.
class Intake {
public:
    explicit Intake(const Options& options);

    /// The ids of all documents. Asking also saves a call for each file.
    std::vector<std::string> list();

    void store(std::span<const Source> sources);

    void remove(const std::string& id);

    /// Reads what store() found not to be cached.
    void read();

    void report_failure(const std::string& file, const Error& failure);

    /// Prints the outcome, and returns the exit status: that of the first failure, if there was one.
    int finish();

private:
    struct Unread {
        size_t entry;  ///< In `entries_`.
        std::string text;
    };

    void store(const Source& source, std::string text);
    Json find(const std::string& id);
    Json put(const Json& entry, const std::string& text, bool reads, const Client::OnEvent& on_event = {});
    void tell(const std::string& change, const std::string& id);

    /// Made when first needed, so that a slip in a file's name is told before a model is loaded.
    Client& client();

    const Options& options_;
    ModelUse model_use_;
    std::optional<Client> client_;
    std::optional<std::map<std::string, Json>> listed_;
    std::vector<Unread> unread_;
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
