#pragma once

#include <optional>
#include <ranges>

#include "scheduler/fake_server.h"
#include "scheduler/scheduler.h"
#include "simulated_disk.h"

namespace reprise::scheduler {

inline constexpr const char* kSimulatedFolder = "/store/cache";

/// One server process, from its start to its exit: the real scheduler, disk cache and SQLite index, on a fake
/// engine and a simulated disk. It has no threads, so its caller decides how their work interleaves.
class SimulatedProcess {
public:
    struct Setup {
        kv::KvSpec shape;
        uint64_t ram_bytes = 0;
        uint64_t disk_bytes = 0;
        uint64_t memory_bytes = MemoryBudget::kUnlimited;
        std::shared_ptr<MemoryBudget> shared_memory;  ///< With other models, in place of that.
        size_t slots = 3;
        size_t context = 2048;
        bool has_draft = false;
        Time::duration token_time{};  ///< How far each computed token moves the scheduler's clock.
    };

    SimulatedProcess(const Setup& setup, SimulatedDisk& disk)
        : engine(setup.shape),
          draft_(setup.shape),
          disk_cache_(kSimulatedFolder, {.bytes = setup.disk_bytes, .checkpoints_on_path = 12}, Key(),
                      engine.kv_pool(), nullptr, disk, disk::Threading::manual),
          scheduler_(sized(engine, setup), &disk_cache_,
                     {.ram_bytes = setup.ram_bytes,
                      .checkpoints = {.min_step = 64, .max_on_path = 12, .min_gain = 16},
                      .memory = setup.shared_memory ? setup.shared_memory
                                                    : std::make_shared<MemoryBudget>(setup.memory_bytes)},
                     {.now =
                          [this, &disk, time = setup.token_time] {
                              return disk.now() + time * static_cast<int64_t>(engine.computed);
                          },
                      .post = [this](auto callback) { callbacks_.push_back(std::move(callback)); },
                      .publish = [this](const SchedulerStats& now, const auto& /*slots*/) { stats = now; },
                      .await_callback = [this](Time /*deadline*/) { return await_callback(); }},
                     {.engine = setup.has_draft ? &sized(draft_, setup) : nullptr}) {}
    SimulatedProcess(const SimulatedProcess&) = delete;
    SimulatedProcess& operator=(const SimulatedProcess&) = delete;
    ~SimulatedProcess() { scheduler_.interrupt_all(Error(ErrorKind::unavailable, "stopped")); }

    std::shared_ptr<EventChannel> submit(const Request& request) {
        auto channel = std::make_shared<EventChannel>();
        scheduler_.enqueue(std::make_shared<RequestState>(scheduler_.model_context(), request, channel));
        return channel;
    }

    /// Runs one step of what would be one of the three threads. Returns false if none has work.
    bool step(std::mt19937& random) {
        const size_t first = random() % 3;
        // Twice round, because the scheduler reports no work after it has queued a search.
        return std::ranges::any_of(std::views::iota(first, first + 6),
                                   [&](size_t i) { return run_thread(i % 3); });
    }

    void finish_writes() {
        while (disk_cache_.run_next_write()) continue;
    }

    [[nodiscard]] uint64_t page_bytes() {
        return engine.kv_pool().bytes_held() + draft_.kv_pool().bytes_held();
    }

    FakeEngine engine;
    SchedulerStats stats;
    bool has_quick_disk = false;  ///< Whether it answers within the time that the scheduler waits for it.

private:
    static FakeEngine& sized(FakeEngine& model, const Setup& setup) {
        model.change_traits().slots = setup.slots;
        model.change_traits().context = setup.context;
        return model;
    }

    bool await_callback() {
        while (has_quick_disk && callbacks_.empty() && (run_thread(1) || run_thread(0))) continue;
        return !callbacks_.empty();
    }

    bool run_thread(size_t thread) {
        if (thread == 0) return disk_cache_.run_next_write();
        if (thread == 1) return disk_cache_.run_next_search();
        const bool had_callbacks = !callbacks_.empty();
        for (auto& callback : std::exchange(callbacks_, {})) callback();
        return scheduler_.step() || had_callbacks || !callbacks_.empty();
    }

    FakeEngine draft_;
    std::vector<std::move_only_function<void()>> callbacks_;
    disk::DiskCache disk_cache_;
    Scheduler scheduler_;
};

}  // namespace reprise::scheduler
