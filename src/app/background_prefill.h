#pragma once

#include <condition_variable>
#include <mutex>
#include <stop_token>
#include <string>
#include <thread>

#include "app/loaded_model.h"
#include "documents/document_store.h"

namespace reprise::app {

/// A thread that prefills the stored documents that are not cached, while the model has no other work. It
/// makes a pass after start-up, and another whenever the prefixes change, the disk cache loses state, or
/// another process changes the documents. Any request cancels its prefill, which later resumes from the
/// cache.
class BackgroundPrefill {
public:
    /// Both must outlive this.
    BackgroundPrefill(const LoadedModel& model, documents::DocumentStore& documents);

private:
    void loop(const std::stop_token& stop);
    void prefill_missing(const std::stop_token& stop, const std::string& tenant);
    void prefill(const std::stop_token& stop, const std::string& tenant, const std::string& id);
    /// Returns false if the thread was asked to stop first.
    bool wait_until_idle(const std::stop_token& stop);

    const LoadedModel& model_;
    documents::DocumentStore& documents_;
    std::mutex mutex_;
    std::condition_variable_any timer_;  ///< Never notified: it is a sleep that a stop request ends.
    std::jthread thread_;
};

}  // namespace reprise::app
