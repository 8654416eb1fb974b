#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "scheduler/engine_client.h"
#include "scheduler/scheduler.h"
#include "scheduler/task_queue.h"

namespace reprise::scheduler {

/// Runs a Scheduler on a dedicated thread, the scheduler thread. Other threads reach it through a task queue.
class EngineLoop final : public EngineClient {
public:
    /// `engine`, and `disk_cache` unless it is null, must outlive this, as must the parts of `draft`.
    EngineLoop(engine::Engine& engine, disk::DiskCache* disk_cache, const SchedulerOptions& options,
               const DraftModel& draft = {});
    EngineLoop(const EngineLoop&) = delete;
    EngineLoop& operator=(const EngineLoop&) = delete;
    ~EngineLoop() override;

    [[nodiscard]] EngineProperties properties() const override { return properties_; }
    [[nodiscard]] SchedulerStats stats() const override;
    [[nodiscard]] std::vector<Slot> slots() const override;
    [[nodiscard]] AdapterScales& adapters() override { return scheduler_.model_context().adapters; }
    RequestHandle submit(Request request) override;
    SlotStateSpec slot_state_spec() override;
    SlotState export_slot(const std::string& tenant, size_t slot) override;
    void import_slot(size_t slot, SlotState state) override;
    size_t erase_slot(const std::string& tenant, size_t slot) override;
    std::vector<CachedLength> locate(const std::string& tenant, std::span<const TokenSpan> prompts) override;
    std::optional<Key> root_key(const std::string& tenant) override;
    std::vector<CachedLength> probe(const std::string& tenant,
                                    std::span<const cache::PagedPrompt> prompts) override;
    [[nodiscard]] uint64_t document_budget() const override;
    uint64_t document_bytes(size_t tokens) override;
    cache::Outline outline(const std::string& tenant) override;
    void claim_document(const Request& prefill) override;
    void forget_document(const Invalidation& invalidation) override;
    void clear_ram(const std::string& tenant) override;
    MemoryBudget::Charge reserve_memory(uint64_t bytes) override;
    int64_t disk_epoch() override;
    void stop() override;

private:
    void loop();
    void wait_for_work();
    void check_tokens(TokenSpan tokens, std::span<const model::ImageRef> images) const;
    RequestHandle enqueue(Request request, std::optional<RequestState::InternalRequest> internal);

    /// Runs `action` on the scheduler thread between two batches, and waits for it. Returns false if the loop
    /// has stopped.
    bool between_batches(const std::function<void()>& action);
    void flush_disk_caches();
    void remove_state(const std::function<void()>& removal);
    std::vector<size_t> probe_ram(const CacheScope& scope, std::span<const cache::PagedPrompt> prompts);

    /// Runs `action` on the scheduler thread once `slot` is idle. Returns when slots() shows its changes.
    void with_idle_slot(size_t slot, const std::function<void(std::vector<Slot>&)>& action);

    /// Prefills the slot's tokens, from the cache where possible, and returns their state.
    kv::Snapshot capture_state(const Slot& slot);

    engine::Engine& engine_;
    disk::DiskCache* disk_cache_;
    disk::DiskCache* draft_disk_cache_;
    SchedulerOptions options_;

    /// Shared with the threads that post to it, which may outlive this.
    std::shared_ptr<TaskQueue> tasks_ = std::make_shared<TaskQueue>();

    mutable std::mutex status_mutex_;
    SchedulerStats stats_;
    std::vector<Slot> slots_;
    std::multiset<std::string> submitted_;  ///< The tenants of requests that `stats_` does not count yet.

    MemoryBudget::Charge image_memory_;
    std::unique_ptr<ImageEncoder> image_encoder_;  ///< Null without a projector.
    Scheduler scheduler_;
    EngineProperties properties_;
    std::once_flag has_weights_key_;
    Key weights_key_{};
    std::once_flag stopped_;
    std::thread thread_;
};

/// The error for requests that are cut off by a shutdown.
Error shutting_down();

}  // namespace reprise::scheduler
