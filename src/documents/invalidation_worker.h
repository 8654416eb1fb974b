#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <thread>

#include "documents/document_db.h"
#include "documents/replica.h"
#include "documents/token_files.h"

namespace reprise::documents {

/// Applies every invalidation in a DocumentDb, whichever process recorded it: it calls the listeners, and
/// then removes the text's tokens, and purges its KV state from the disk and the remote. Any thread may call.
class InvalidationWorker {
public:
    using Listener = std::function<void(const Invalidation&)>;

    /// `db`, `token_files`, and `replica` unless it is null, must outlive this. `forget` removes the
    /// text from the store's other files, or throws.
    InvalidationWorker(DocumentDb& db, Replica* replica, const TokenFiles& token_files,
                       std::filesystem::path cache, Listener forget, Listener on_purged);

    /// The first listener starts a background thread. Every second it looks for other processes' changes,
    /// syncs the replica and retries purges. The listener is called for as long as the result lives.
    [[nodiscard]] std::shared_ptr<void> listen(Listener listener);

    /// The document that a change affects, and the tokens of its new text if they are known.
    struct ChangedDocument {
        DocumentName name;
        TokenSpan successor;
    };

    /// Throws an `unavailable` Error if the disk cache cannot be purged now. Call it before replacing or
    /// deleting a text, so that such a change fails before it has any effect.
    void require_ready() const;

    /// Calls `change`, and then applies all new invalidations. Changes run one at a time. Throws an
    /// `unavailable` Error if the change was made but the old text's state could not be purged everywhere.
    void apply_change(const ChangedDocument& document, const std::function<void()>& change);

    /// Applies the last invalidation of `name` again, and throws as apply_change() does.
    void repeat_purge(const DocumentName& name);

    /// Applies the invalidations that others have recorded, such as Replica::refresh().
    void catch_up();

private:
    using Clock = std::chrono::steady_clock;

    struct Retry {
        Invalidation invalidation;
        Clock::time_point due;
        int tries = 0;
    };

    void start();
    void process_new(const ChangedDocument* own);
    [[nodiscard]] bool purge_disk(const Invalidation& invalidation) const;
    void run_retries(const std::stop_token& stop);
    void loop(const std::stop_token& stop);

    DocumentDb& db_;
    Replica* replica_;
    const TokenFiles& token_files_;
    std::filesystem::path cache_;
    Listener forget_;
    Listener on_purged_;

    std::mutex mutex_;
    std::list<Listener> listeners_;
    int64_t serial_;             ///< Of the last invalidation that was applied.
    std::deque<Retry> retries_;  ///< Failed purges, and second passes over the remote.
    std::jthread thread_;
};

}  // namespace reprise::documents
