#pragma once

#include <condition_variable>
#include <mutex>
#include <stop_token>
#include <thread>

#include "app/loaded_model.h"
#include "app/prefill_plan.h"
#include "documents/document_store.h"

namespace reprise::app {

/// A thread that prefills the stored documents that are not cached, while the model has no other work. It
/// takes the newest first, over all tenants, and only as many as fit beside those that are cached.
///
/// It makes a pass after start-up, and another whenever the prefixes change, the disk cache loses state, or
/// another process changes the documents. Any request interrupts the pass, which is later planned anew.
class BackgroundPrefill {
public:
    /// Both must outlive this.
    BackgroundPrefill(const LoadedModel& model, documents::DocumentStore& documents);

private:
    void loop(const std::stop_token& stop);
    [[nodiscard]] PrefillPlan plan(const std::stop_token& stop) const;

    // These two return false if they were interrupted.
    bool prefill_missing(const std::stop_token& stop);
    bool prefill(const std::stop_token& stop, const PlannedDocument& planned);

    /// Returns false if the thread was asked to stop first.
    bool wait_until_idle(const std::stop_token& stop);

    const LoadedModel& model_;
    documents::DocumentStore& documents_;
    std::mutex mutex_;
    std::condition_variable_any timer_;  ///< Never notified: it is a sleep that a stop request ends.
    std::jthread thread_;
};

}  // namespace reprise::app
