#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <stop_token>
#include <thread>
#include <vector>

#include "app/models/model_seat.h"

namespace reprise::app {

/// The models' seats, the queue of those who wait for a model, and the thread that loads and unloads them one
/// at a time. It is the ModelManager's inside: every call but for lock(), start() and the destructor is made
/// under lock().
///
/// The queue is served in order of arrival, and one load serves all who wait for that model. A model is
/// unloaded only when it is idle. If the head of the queue needs the room of busy models, new requests for
/// those join the queue too, so nobody starves.
class ModelLoader {
public:
    using Lock = std::unique_lock<std::mutex>;
    using Seat = std::shared_ptr<ModelSeat>;
    using Listener = std::function<void(const ModelListing&)>;

    struct Waiter {
        Seat seat;
        bool wants_lease = true;
        ModelSeat::Clock::time_point arrival = ModelSeat::Clock::now();
        bool is_done = false;  ///< It has left the queue, with a failure or with a lease counted for it.
        std::exception_ptr failure;
    };

    /// `memory` is null for a single model. `options` and `documents` must outlive this.
    ModelLoader(const ModelManagerOptions& options, std::shared_ptr<SharedMemory> memory,
                documents::DocumentStore& documents);
    ModelLoader(const ModelLoader&) = delete;
    ModelLoader& operator=(const ModelLoader&) = delete;
    ~ModelLoader();

    [[nodiscard]] Lock lock() const { return Lock(mutex_); }

    /// Seats the only model, and loads it on this thread. Throws if that fails.
    void load_single(ModelOptions model, Lock& lock);

    /// Seats `entries` in place of the earlier ones. A model whose flags and file are the same keeps its
    /// seat.
    void seat(std::vector<CatalogEntry> entries);

    /// In the catalog's order, and then the retired ones that are still in memory.
    [[nodiscard]] const std::vector<Seat>& seats() const { return seats_; }

    /// Starts the thread.
    void start();

    std::shared_ptr<const Waiter> enqueue(const Seat& seat, bool wants_lease);
    void withdraw(const Waiter& waiter);

    /// Has a model unloaded once it is idle, and forgets that anybody asked just to load it.
    void dismiss(ModelSeat& seat);

    void await_unload(Lock& lock);

    /// Refuses all who wait, now or later, and waits for an unload that has begun.
    void stop(Lock& lock);
    [[nodiscard]] bool is_stopped() const { return is_stopped_; }

    /// Is notified of every change, also by the manager when a lease ends.
    std::condition_variable_any changed;
    std::list<Listener> listeners;

private:
    void run(const std::stop_token& stop);
    [[nodiscard]] Seat next_to_unload();
    [[nodiscard]] Seat next_to_load();
    [[nodiscard]] std::vector<Seat> victims_for(const ModelSeat& newcomer) const;
    [[nodiscard]] Seat least_recently_used(const std::function<bool(const ModelSeat&)>& is_candidate) const;
    [[nodiscard]] ModelSeat::Clock::time_point next_deadline() const;

    void prepare(ModelSeat& seat);
    void make_room_on_gpus(const ModelSeat& newcomer, Lock& lock);
    void load(ModelSeat& seat, Lock& lock);
    void unload(ModelSeat& seat, Lock& lock);
    void fail(ModelSeat& seat, const std::exception& failure);
    [[nodiscard]] ManagedModel::OnProgress progress_of(ModelSeat& seat);

    /// Takes the waiters for `seat` out of the queue, with a lease unless there is a `failure`.
    void serve(ModelSeat& seat, const std::exception_ptr& failure = nullptr);
    void announce();

    const ModelManagerOptions& options_;
    std::shared_ptr<SharedMemory> memory_;
    documents::DocumentStore& documents_;

    mutable std::mutex mutex_;
    bool is_stopped_ = false;
    std::vector<Seat> seats_;
    std::vector<std::shared_ptr<Waiter>> queue_;
    std::jthread thread_;
};

}  // namespace reprise::app
