#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "scheduler/service.h"
#include "scheduler/task.h"

namespace reprise::scheduler {

/// Runs requests on an engine, in batches, on a thread of its own.
///
/// Requests start in the order they came, each once a slot is free and the context has room for its prompt
/// and its longest answer beside those of the others. So a request that has started never runs out of room.
class Scheduler final : public Service {
public:
    /// `engine`, and `archive` unless it is null, must outlive this.
    Scheduler(engine::Engine& engine, store::Archive* archive, const Options& options);
    Scheduler(const Scheduler&) = delete;
    Scheduler& operator=(const Scheduler&) = delete;
    ~Scheduler() override;

    [[nodiscard]] Properties properties() const override { return properties_; }
    Job submit(Request request) override;
    void forget_document(const std::string& tenant, const std::string& id) override;
    void stop() override;

private:
    /// Work that other threads leave for the scheduler's. It outlives the scheduler in their hands.
    struct Inbox {
        /// False, and drops `letter`, once the inbox is closed.
        bool post(std::move_only_function<void()> letter);

        std::mutex mutex;
        std::condition_variable arrived;
        std::deque<std::move_only_function<void()>> letters;
        bool is_closed = false;
    };

    void loop();
    bool read_inbox();
    void admit();
    void run_batch();
    void retire();
    [[nodiscard]] size_t reading_room(bool others_generate) const;

    Tiers tiers_;
    Task::Shared shared_;
    Properties properties_;
    std::shared_ptr<Inbox> inbox_ = std::make_shared<Inbox>();

    // Only the scheduler's thread touches these.
    std::deque<std::unique_ptr<Task>> waiting_;
    std::vector<std::unique_ptr<Task>> active_;  ///< In the order of admission.
    double seconds_per_token_ = 0;               ///< Of the last sizeable batch.

    std::once_flag stopped_;
    std::thread thread_;
};

}  // namespace reprise::scheduler
