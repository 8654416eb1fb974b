#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <functional>
#include <mutex>
#include <thread>

#include "documents/document_db.h"
#include "documents/replica.h"

namespace reprise::documents {

/// Sees each invalidation on a DocumentDb through, whoever made it: it tells the listener, and then clears
/// the disk and the remote. Any thread may call.
class InvalidationWorker {
public:
    using Listener = std::function<void(const Invalidation&)>;

    /// `db`, and `replica` unless it is null, must outlive this.
    InvalidationWorker(DocumentDb& db, Replica* replica, std::filesystem::path cache, Listener on_purged);

    /// From the first listener on, a thread looks every second for what others have changed, and tends the
    /// replica. An empty one ends the listening.
    void listen(Listener listener);

    /// The document that a change is about, and the tokens of its new text if they are known.
    struct Subject {
        DocumentName name;
        TokenSpan successor;
    };

    /// Throws an `unavailable` Error if no state could be removed from the disk now. Ask before a change that
    /// ends a text, so that such a change is refused whole.
    void require_ready() const;

    /// Calls `change`, and then deals with all that is new. Changes run one at a time. Throws an
    /// `unavailable` Error if the change was made and the old text's state is still somewhere.
    void after(const Subject& subject, const std::function<void()>& change);

    /// Carries out the last invalidation of `name` once more, and throws as after() does.
    void repeat(const DocumentName& name);

    /// Deals with what a refresh has brought.
    void catch_up();

private:
    using Clock = std::chrono::steady_clock;

    struct Chore {
        Invalidation invalidation;
        Clock::time_point due;
        int tries = 0;
    };

    void carry_out_news(const Subject* own);
    [[nodiscard]] bool purge_disk(const Invalidation& invalidation) const;
    void do_chores(const std::stop_token& stop);
    void loop(const std::stop_token& stop);

    DocumentDb& db_;
    Replica* replica_;
    std::filesystem::path cache_;
    Listener on_purged_;

    std::mutex mutex_;
    Listener listener_;
    int64_t serial_;            ///< Of the last invalidation that was dealt with.
    std::deque<Chore> chores_;  ///< Those to be carried out once more.
    std::jthread thread_;
};

}  // namespace reprise::documents
