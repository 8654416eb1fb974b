#pragma once

#include <functional>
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
#include "cli/commands/ingest_report.h"
#include "cli/terminal/progress_bar.h"
#include "documents/extract/text.h"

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

    /// All the documents by id, as they were at the run's first call. After this, store() needs no look-up
    /// for each file.
    const std::map<std::string, Json>& list();

    void store(std::span<const SourceFile> sources);

    /// Stores a document of an export, unless its id has another text.
    void restore(documents::Document document);

    /// Stores what the original of a listed document gives now.
    void convert(const Json& entry);

    /// `id` must be one that list() gave.
    void remove(const std::string& id);

    /// Prefills the documents that store() found not to be cached, as far as the cache has room for them.
    /// Unless that is quick, it first says how much state and time they need.
    void prefill();

    void report_failure(const std::string& file, const Error& failure);
    void report_skip(const std::string& file, Skip reason);

    [[nodiscard]] const IngestReport& report() const { return report_; }

    /// Prints the outcome, unless there is none and it `may_be_silent`. Returns the exit status: that of the
    /// first failure, if there was one. Another run may follow, with the same client.
    int finish(bool may_be_silent = false);

    /// Connects on first use, so that a mistyped file name is reported before a model is loaded.
    Client& client();

private:
    bool attempt(const std::string& name, const std::function<void()>& work);
    bool store_file(const SourceFile& source);
    bool store_bytes(const SourceFile& source, std::string bytes, const Json& entry);
    void skip_file(const SourceFile& source, const documents::NotText& cause, const Json& entry);
    [[nodiscard]] bool is_own(const SourceFile& source, const Json& entry) const;
    void put(documents::Document document, const Json& earlier, bool is_same);
    void warn_of_kept_unread_pages(const Json& entry);
    void record(Json entry, const char* change);
    std::vector<size_t> plan();
    Json find(const std::string& id);
    bool is_sound(const Json& entry);
    void tell(const std::string& change, const std::string& id);

    const Options& options_;
    ModelUse model_use_;
    std::unique_ptr<Client> client_;
    std::optional<std::map<std::string, Json>> listed_;
    FileUrls urls_;
    ProgressBar stored_{ProgressBar::Unit::files};
    IngestReport report_;
};

}  // namespace reprise::cli
