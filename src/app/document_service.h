#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "app/document_lookup.h"
#include "app/generation.h"
#include "app/loaded_model.h"
#include "app/prefill_plan.h"
#include "app/request_log.h"
#include "app/request_recorder.h"
#include "documents/document_store.h"

namespace reprise::app {

struct DocumentUpload {
    documents::Document document;  ///< See DocumentStore::put.
    bool prefills = true;          ///< Whether to prefill the text once it is stored, if there is a model.
    documents::Precondition precondition;
};

struct DocumentStatus {
    documents::DocumentInfo info;
    std::optional<CacheStatus> cache;  ///< Absent without a model.
};

struct DocumentPage {
    std::vector<DocumentStatus> documents;  ///< In order of id.
    bool has_more = false;                  ///< Whether the limit left any out.
};

struct PrefillResult {
    documents::DocumentInfo info;

    /// Absent if no prefill was completed. Its counts and times are sums over the document's sections. The
    /// rest is about `prefix`, which is the first of them that was not cached.
    std::optional<scheduler::RequestSummary> summary;
    Tokens prefix;
};

/// The users' documents together with their cached state. The server and the commands both work through it.
///
/// Where `model` is a pointer it may be null: texts are then stored and removed, but neither prefilled nor
/// looked up in the cache. Any thread may call, and every failure is an Error.
class DocumentService {
public:
    /// Opens the store as DocumentStore does, and from then on deletes the documents that expire.
    /// `request_log` must outlive this.
    DocumentService(const std::filesystem::path& store, std::shared_ptr<remote::RemoteStore> remote,
                    RequestLog& request_log);

    /// Has each deletion or replacement reach what these models have cached of the old text, though no call
    /// names them. Call it before any other thread uses this.
    using LoadedModels = std::function<std::vector<std::shared_ptr<const LoadedModel>>()>;
    void claim_for(LoadedModels models) { loaded_models_ = std::move(models); }

    /// For the calls that do not involve the cache, such as fetching a text.
    [[nodiscard]] documents::DocumentStore& store() { return store_; }

    /// Stores the text, and then prefills it. It throws only if the text was not stored, so a client may
    /// always retry. If the prefill fails or is cancelled, the first question finishes it.
    PrefillResult put(const LoadedModel* model, const std::string& tenant, const DocumentUpload& upload,
                      const GenerationObserver& observer);

    /// Prefills what the cache lacks of a stored document, up to the last section that it has room for.
    PrefillResult prefill(const LoadedModel& model, const std::string& tenant, const std::string& id,
                          const GenerationObserver& observer);

    /// Deletes a document and its cached state.
    void remove(const LoadedModel* model, const std::string& tenant, const std::string& id,
                const documents::Precondition& precondition);

    DocumentPage list(const LoadedModel* model, const std::string& tenant, documents::DocumentRange range);

    /// Plans the prefill of `ids`, and ignores those that no document has. With `may_evict`, the plan takes
    /// no account of the tenant's other documents, and a single one is chosen whatever its size, as in put().
    /// Before a long prefill on a model of unknown speed, this times a short one.
    PrefillPlan plan(const LoadedModel& model, const std::string& tenant, std::span<const std::string> ids,
                     bool may_evict, const GenerationObserver& observer);

    /// Does not throw, so that a change is acknowledged even if the model has stopped since.
    DocumentStatus status_of(const LoadedModel* model, const std::string& tenant,
                             documents::DocumentInfo info);

private:
    void claim_before_change(const LoadedModel* model, const std::string& tenant, const std::string& id,
                             std::string_view new_text);
    void claim_old_text(const LoadedModel& model, const std::string& tenant, const std::string& id,
                        std::string_view new_text);
    [[nodiscard]] uint64_t room_for_documents(const LoadedModel& model) const;
    PrefillResult run_prefill(const LoadedModel& model, const RequestRecorder& recorder,
                              const std::string& tenant, const documents::DocumentInfo& info,
                              std::span<const DocumentPrefix> prefixes, const GenerationObserver& observer);
    std::optional<double> time_prefill(const LoadedModel& model, const PrefillPlan& plan,
                                       const GenerationObserver& observer);

    RequestLog& request_log_;
    bool has_remote_;
    LoadedModels loaded_models_;
    documents::DocumentStore store_;
    std::jthread expiry_;
};

}  // namespace reprise::app
