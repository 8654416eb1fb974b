#include "documents/search/search_index.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "base/log.h"
#include "base/os/file.h"
#include "base/os/machine.h"
#include "documents/document_db.h"
#include "documents/search/index_file.h"
#include "documents/search/ranking.h"

namespace reprise::documents {
namespace {

/// The text that one transaction indexes. Other connections get their turn between two.
constexpr size_t kIndexBatchBytes = kMiB;

constexpr size_t kEmbeddedAtOnce = 8;

/// How often a thread that waits for another's update asks whether it should still wait.
constexpr std::chrono::milliseconds kTurnPoll{250};

/// The index's file cannot be used, as on a disk that is full or read-only.
class IndexUnavailable : public Error {
public:
    explicit IndexUnavailable(const std::exception& cause)
        : Error(ErrorKind::unavailable,
                fmt::format("the search index cannot be updated or read: {}", cause.what())) {}
};

void remove_index(const std::filesystem::path& path) {
    Env::system().remove(path.string() + "-journal");
    Env::system().remove(path);
}

size_t count_unembedded(IndexFile& index, EmbedderId embedder) {
    const std::shared_ptr<void> snapshot = index.snapshot();
    return static_cast<size_t>(index.passage_count() - index.vector_count(embedder));
}

}  // namespace

SearchIndex::Tenant& SearchIndex::state_of(const std::string& tenant) {
    const std::scoped_lock lock(mutex_);
    return tenants_[tenant];
}

std::filesystem::path SearchIndex::path_of(const TenantTag& tenant) const {
    return folder_ / (to_hex(tenant) + ".db");
}

/// Each call has a connection of its own, so searches run side by side. For a tenant that has neither an
/// index nor a document, it does nothing.
void SearchIndex::use(const std::string& tenant, const std::function<void(IndexFile&)>& work) const {
    const std::filesystem::path path = path_of(tag_of(tenant));
    if (!Env::system().stat(path)) {
        if (db_.list(tenant, {.limit = 1}).empty()) return;
        try {
            make_private_directory(folder_);
        } catch (const Error& failure) {
            throw IndexUnavailable(failure);
        }
    }
    for (bool is_rebuilt = false;; is_rebuilt = true) {
        try {
            IndexFile index(path);
            work(index);
            return;
        } catch (const sqlite::DatabaseError& failure) {
            using Cause = sqlite::DatabaseError::Cause;
            if (is_rebuilt || (failure.cause() != Cause::damage && failure.cause() != Cause::schema_mismatch))
                throw IndexUnavailable(failure);
            log::info("rebuilding a search index: {}", failure.what());
        }
        remove_index(path);
    }
}

int64_t SearchIndex::generation() const {
    return db_.generation();
}

void SearchIndex::update(const std::string& tenant, const OnProgress& on_progress) {
    use(tenant, [&](IndexFile& index) { update(tenant, index, on_progress); });
}

void SearchIndex::update(const std::string& tenant, IndexFile& index, const OnProgress& on_progress) {
    Tenant& state = state_of(tenant);
    std::unique_lock lock(state.updating, std::defer_lock);
    while (!lock.try_lock_for(kTurnPoll)) on_progress(0, 1);
    const int64_t current = generation();
    if (current == state.generation && index.document_count() == state.document_count) return;
    state.document_count = catch_up(tenant, index, on_progress);
    state.generation = current;
}

/// Returns the number of the tenant's documents.
int64_t SearchIndex::catch_up(const std::string& tenant, IndexFile& index, const OnProgress& on_progress) {
    // The index is read first, or a document that another process adds meanwhile would look deleted.
    std::map<std::string, int64_t> deleted = index.versions();
    const std::vector<std::pair<std::string, int64_t>> stored = db_.versions(tenant);
    std::vector<std::string> changed;
    for (const auto& [id, version] : stored) {
        const auto indexed = deleted.extract(id);
        if (!indexed || indexed.mapped() != version) changed.push_back(id);
    }
    if (!deleted.empty()) {
        sqlite::Transaction transaction = index.write();
        index.remove(std::ranges::to<std::vector<std::string>>(std::views::keys(deleted)));
        transaction.commit();
    }
    for (size_t done = 0; done < changed.size();) {
        done += put_some(tenant, index, std::span(changed).subspan(done));
        on_progress(done, changed.size());
    }
    return std::ssize(stored);
}

/// Indexes the first few of `ids`, and returns how many.
size_t SearchIndex::put_some(const std::string& tenant, IndexFile& index, std::span<const std::string> ids) {
    std::vector<CutDocument> batch;
    size_t count = 0;
    for (size_t bytes = 0; count < ids.size() && bytes < kIndexBatchBytes; ++count) {
        if (const std::optional<Document> found = db_.find(tenant, ids[count])) {
            batch.emplace_back(tenant, *found);
            bytes += found->text.size();
        }
    }

    sqlite::Transaction transaction = index.write();
    // A text that was deleted since it was fetched may have been forgotten already. For any later deletion,
    // forget() waits for this transaction.
    std::erase_if(batch, [&](const CutDocument& cut) {
        return db_.latest_version(tenant, cut.info.id).version != cut.info.version;
    });
    index.put(batch);
    transaction.commit();
    return count;
}

std::vector<SearchHit> SearchIndex::find(const std::string& tenant, const SearchQuery& query,
                                         const OnProgress& on_progress) try {
    std::vector<SearchHit> hits;
    use(tenant, [&](IndexFile& index) {
        update(tenant, index, on_progress);
        hits = rank_passages(index, query);
    });
    return hits;
} catch (const IndexUnavailable& failure) {
    log::warning("indexing in memory for one search, as {}", failure.what());
    IndexFile index(sqlite::kInMemory);
    catch_up(tenant, index, on_progress);
    return rank_passages(index, query);
}

void SearchIndex::forget(const Invalidation& invalidation) const {
    const std::filesystem::path path = path_of(invalidation.name.tenant);
    if (!Env::system().stat(path)) return;
    try {
        IndexFile index(path);
        sqlite::Transaction transaction = index.write();
        index.remove(index.outdated_by(invalidation));
        transaction.commit();
    } catch (const sqlite::DatabaseError& failure) {
        // This works on a full disk too.
        log::info("removing a search index, which the next search rebuilds: {}", failure.what());
        remove_index(path);
    }
}

size_t SearchIndex::unembedded_count(const std::string& tenant, EmbedderId embedder) const {
    size_t count = 0;
    use(tenant, [&](IndexFile& index) { count = count_unembedded(index, embedder); });
    return count;
}

void SearchIndex::add_vectors(const std::string& tenant, EmbedderId embedder, const Embed& embed,
                              const std::function<bool(size_t, size_t)>& goes_on) {
    Tenant& state = state_of(tenant);
    use(tenant, [&](IndexFile& index) {
        const size_t total = count_unembedded(index, embedder);
        PassageId last = 0;
        for (size_t done = 0; done < total;) {
            std::unique_lock lock(state.embedding);
            const std::vector<PassageText> passages = index.unembedded(embedder, last, kEmbeddedAtOnce);
            if (!passages.empty()) {
                const std::vector<std::string_view> texts(
                    std::from_range, passages | std::views::transform(&PassageText::text));
                index.add_vectors(embedder, passages, embed(texts));
                last = passages.back().id;
            }
            lock.unlock();
            // Others may have computed the rest.
            done = passages.empty() ? total : std::min(total, done + passages.size());
            if (!goes_on(done, total)) return;
        }
    });
}

}  // namespace reprise::documents
