#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include "app/model_options.h"
#include "documents/document_store.h"
#include "documents/search/search.h"
#include "documents/search/vector_stores.h"

namespace reprise::app {

class SearchModel;

struct SearchOptions {
    std::optional<ModelChoice> embedding_model;
    std::optional<ModelChoice> rerank_model;

    /// A search first computes the vectors that passages lack, unless they are more than this.
    size_t max_awaited_vectors = SIZE_MAX;

    /// If set, it is told how far a long wait for the index has come.
    std::function<void(std::string_view activity, size_t done, size_t total)> on_progress;
};

struct SearchRequest {
    std::string query;
    size_t limit = 10;
    std::vector<std::string> patterns;  ///< As for DocumentStore::select. If there are none, all documents.

    /// In place of `patterns`: exact ids, of which unknown ones are ignored.
    std::optional<std::vector<std::string>> ids;

    std::function<bool()> still_wanted;  ///< May be empty.
};

struct VectorStoreQuery {
    std::vector<std::string> stores;
    std::vector<std::string> queries;
    size_t limit = 10;
    documents::AttributeFilter filter;  ///< May be empty, as may `still_wanted`.
    double min_score = 0;
    std::function<bool()> still_wanted;
};

struct FileHit {
    documents::SearchHit hit;
    documents::Attributes attributes;
};

/// Searches a tenant's documents: by words, and with an embedding model and a reranker if it has them. It
/// needs no lease on the model that answers. Any thread may call, and every failure is an Error.
class SearchService {
public:
    /// Loads the models. Make it before the ModelManager, whose memory budget then counts them. `store` must
    /// outlive this.
    SearchService(SearchOptions options, const ModelOptions& loading, documents::DocumentStore& store);
    SearchService(const SearchService&) = delete;
    SearchService& operator=(const SearchService&) = delete;
    ~SearchService();

    [[nodiscard]] const SearchOptions& options() const { return options_; }

    /// Best first.
    std::vector<documents::SearchHit> search(const std::string& tenant, const SearchRequest& request);

    /// A passage that several of the queries find has its best score.
    std::vector<FileHit> search(const std::string& tenant, const VectorStoreQuery& query);

    /// How many passages still lack a vector. Nothing without an embedding model.
    std::optional<size_t> pending_vectors(const std::string& tenant);

    /// Does now the indexing that the tenant's next search would wait for.
    void prepare(const std::string& tenant, const std::function<bool()>& still_wanted);

    /// Until the result is destroyed, it indexes each tenant's changes within about a second. It computes
    /// vectors at full speed only while `is_idle`.
    [[nodiscard]] std::jthread keep_indexing(std::function<bool()> is_idle);

private:
    [[nodiscard]] std::function<void(size_t, size_t)> reporting(std::string_view activity,
                                                                const std::function<bool()>& is_wanted) const;
    void embed_passages(const std::string& tenant, const std::function<bool()>& is_wanted,
                        const std::function<bool()>& goes_on);
    bool index_in_background(const std::string& tenant, const std::stop_token& stop,
                             const std::function<bool()>& is_idle);

    SearchOptions options_;
    documents::DocumentStore& store_;
    std::unique_ptr<SearchModel> embedder_;  ///< Either may be null.
    std::unique_ptr<SearchModel> reranker_;
};

}  // namespace reprise::app
