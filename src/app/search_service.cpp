#include "app/search_service.h"

#include <algorithm>
#include <array>
#include <condition_variable>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "app/search_model.h"
#include "base/error.h"
#include "base/log.h"
#include "documents/search/search_index.h"

namespace reprise::app {
namespace {

using documents::SearchHit;

constexpr std::chrono::seconds kIndexingInterval{1};

/// How long one tenant's vectors are computed before the next tenant's.
constexpr std::chrono::seconds kEmbeddingTurn{10};

/// What fails is tried again after the next change, and by each search, which reports the failure.
void attempt_indexing(const std::function<void()>& work) try {
    work();
} catch (const std::exception& failure) {
    log::debug("documents were not indexed: {}", failure.what());
}

std::unique_ptr<SearchModel> load_search_model(const std::optional<ModelChoice>& choice,
                                               SearchModel::Role role, const ModelOptions& loading) {
    return choice ? std::make_unique<SearchModel>(*choice, role, loading) : nullptr;
}

std::function<bool()> or_always(const std::function<bool()>& is_wanted) {
    return is_wanted ? is_wanted : [] { return true; };
}

}  // namespace

SearchService::SearchService(SearchOptions options, const ModelOptions& loading,
                             documents::DocumentStore& store)
    : options_(std::move(options)),
      store_(store),
      embedder_(load_search_model(options_.embedding_model, SearchModel::Role::embedder, loading)),
      reranker_(load_search_model(options_.rerank_model, SearchModel::Role::reranker, loading)) {}

SearchService::~SearchService() = default;

std::vector<SearchHit> SearchService::search(const std::string& tenant, const SearchRequest& request) {
    const std::function<bool()> is_wanted = or_always(request.still_wanted);
    documents::SearchQuery query{.text = request.query, .limit = request.limit, .ids = request.ids};
    if (!request.ids && !request.patterns.empty()) query.ids = store_.select_ids(tenant, request.patterns);
    store_.generation(tenant);  // Fetches what other servers have added.
    if (embedder_) {
        prepare(tenant, is_wanted);
        query.embedder = embedder_->id();
        query.vector_trust = embedder_->familiarity(query.text);
        query.vector =
            embedder_->embed(std::array<std::string_view, 1>{query.text}, tenant, is_wanted).front();
    }
    if (reranker_) {
        query.rerank = [&](std::span<const SearchHit> hits) {
            return reranker_->rerank(request.query, hits, tenant, is_wanted);
        };
    }
    return store_.search_index().find(tenant, query, reporting("Indexing", is_wanted));
}

std::vector<FileHit> SearchService::search(const std::string& tenant, const VectorStoreQuery& query) {
    std::map<std::string, documents::Attributes> files;
    for (const std::string& id : query.stores) {
        store_.vector_stores().activate(tenant, id);
        for (documents::VectorStoreFile& file : store_.vector_stores().files(tenant, id)) {
            if (!query.filter || query.filter(file.attributes))
                files.try_emplace(std::move(file.id), std::move(file.attributes));
        }
    }
    SearchRequest request{.limit = query.limit,
                          .ids = std::ranges::to<std::vector<std::string>>(std::views::keys(files)),
                          .still_wanted = query.still_wanted};
    std::vector<SearchHit> hits;
    for (const std::string& text : query.queries) {
        request.query = text;
        hits.append_range(search(tenant, request));
    }
    std::ranges::stable_sort(hits, std::greater(), &SearchHit::score);

    std::set<std::pair<std::string, size_t>> seen;
    std::vector<FileHit> best;
    for (const SearchHit& hit : hits) {
        if (best.size() == query.limit || hit.score < query.min_score) break;
        if (seen.emplace(hit.document, hit.start).second) best.emplace_back(hit, files.at(hit.document));
    }
    return best;
}

std::optional<size_t> SearchService::pending_vectors(const std::string& tenant) {
    if (!embedder_) return std::nullopt;
    return store_.search_index().unembedded_count(tenant, embedder_->id());
}

void SearchService::prepare(const std::string& tenant, const std::function<bool()>& still_wanted) {
    store_.search_index().update(tenant, reporting("Indexing", still_wanted));
    const size_t pending = pending_vectors(tenant).value_or(0);
    if (pending > 0 && pending <= options_.max_awaited_vectors)
        embed_passages(tenant, still_wanted, still_wanted);
}

/// The result throws once the work is no longer wanted.
std::function<void(size_t, size_t)> SearchService::reporting(std::string_view activity,
                                                             const std::function<bool()>& is_wanted) const {
    return [this, activity, is_wanted](size_t done, size_t total) {
        if (options_.on_progress) options_.on_progress(activity, done, total);
        if (done < total && !is_wanted()) throw Error(ErrorKind::unavailable, "the indexing was interrupted");
    };
}

/// `is_wanted` can end a batch, and `goes_on` is asked between two.
void SearchService::embed_passages(const std::string& tenant, const std::function<bool()>& is_wanted,
                                   const std::function<bool()>& goes_on) {
    const auto embed = [&](std::span<const std::string_view> texts) {
        return embedder_->embed(texts, tenant, is_wanted);
    };
    store_.search_index().add_vectors(tenant, embedder_->id(), embed, [&](size_t done, size_t total) {
        if (options_.on_progress) options_.on_progress("Embedding", done, total);
        return goes_on();
    });
}

/// Returns whether all of the tenant's passages are indexed, vectors included.
bool SearchService::index_in_background(const std::string& tenant, const std::stop_token& stop,
                                        const std::function<bool()>& is_idle) {
    const std::function<bool()> is_running = [&] { return !stop.stop_requested(); };
    store_.search_index().update(tenant, reporting("Indexing", is_running));
    if (!embedder_) return true;
    // At least one batch is computed, so that a busy server gets there too.
    const auto turn_end = std::chrono::steady_clock::now() + kEmbeddingTurn;
    embed_passages(tenant, is_running,
                   [&] { return is_idle() && std::chrono::steady_clock::now() < turn_end; });
    return pending_vectors(tenant) == 0;
}

std::jthread SearchService::keep_indexing(std::function<bool()> is_idle) {
    return std::jthread([this, is_idle = std::move(is_idle)](const std::stop_token& stop) {
        std::mutex mutex;
        std::unique_lock sleeping(mutex);
        std::condition_variable_any timer;
        std::optional<int64_t> generation;
        std::set<std::string> unfinished;
        while (!timer.wait_for(sleeping, stop, kIndexingInterval, [&] { return stop.stop_requested(); })) {
            attempt_indexing([&] {
                if (const int64_t now = store_.search_index().generation();
                    std::exchange(generation, now) != now)
                    unfinished.insert_range(store_.tenants() |
                                            std::views::transform(&documents::TenantTotals::name));
            });
            std::erase_if(unfinished, [&](const std::string& tenant) {
                bool is_over = true;
                attempt_indexing([&] { is_over = index_in_background(tenant, stop, is_idle); });
                return is_over;
            });
        }
    });
}

}  // namespace reprise::app
