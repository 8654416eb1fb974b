#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "scheduler/request_state.h"
#include "scheduler/adapter_rotation.h"

namespace reprise::scheduler {

/// Decides what runs, a batch at a time. It has no thread or clock of its own, and one thread must drive it.
///
/// Requests are admitted while there are slots and their tokens fit the context: each tenant's in the order
/// they came, and first those of the tenant that has the fewest slots, or has waited longest for one.
/// Answers then grow; when they no longer fit, the youngest request is sent back to the head of the queue,
/// and later resumes from the cache. The oldest always goes on, so none fails and none starves.
class Dispatcher {
public:
    struct Hooks {
        Clock now;
        Post post;

        /// Shows the outside the state, after each step and before any caller hears that its request ended.
        std::function<void(const Usage&, const std::vector<Slot>&)> publish;

        /// Null if no request has images. It must post a letter whenever it has encoded one.
        ImageEncoder* image_encoder = nullptr;
    };

    /// `engine`, and `archive` unless it is null, must outlive this, as must the parts of `draft`.
    Dispatcher(engine::Engine& engine, store::Archive* archive, const Options& options, Hooks hooks,
               const DraftModel& draft = {});

    [[nodiscard]] Workplace& workplace() { return workplace_; }

    void enqueue(std::shared_ptr<Task> task);

    /// Calls `action(slots)` once `slot` is idle, before another request takes it.
    void when_idle(size_t slot, std::move_only_function<void(std::vector<Slot>&)> action);

    /// See Service::claim_document, Service::forget_document and Service::clear_ram.
    void claim_document(const Scope& scope, const Claim& claim);
    void forget(const Retirement& retirement);
    void clear(const std::string& tenant);

    /// Runs at most one batch. False if there is nothing more to do until a letter or a request comes.
    bool step();

    /// Ends all requests, and keeps their work.
    void interrupt_all(const Error& error);

private:
    /// Tasks, and the run of each.
    struct Batch {
        std::vector<Task*> tasks;
        std::vector<engine::Run> runs;
        size_t tokens = 0;
    };

    void apply(const Claim& claim, const std::vector<Scope>& scopes);
    void admit();
    [[nodiscard]] std::deque<std::shared_ptr<Task>>::iterator next_to_admit();
    void start(const std::shared_ptr<Task>& task);
    void make_room();
    [[nodiscard]] std::vector<Task*> take_turn(bool reads_prompts);
    [[nodiscard]] Batch plan_batch(size_t room);
    void add_guesses(Batch& batch, size_t limit);
    [[nodiscard]] std::vector<engine::Outcome> decode(const Batch& batch);
    bool run_batch();
    bool let_drafts_catch_up(size_t room);
    [[nodiscard]] std::vector<Draft*> drafts() const;
    void trim_ram();
    void retire();
    void publish();
    [[nodiscard]] size_t claim(const Task& task) const;
    [[nodiscard]] size_t context_used() const;
    [[nodiscard]] size_t reading_room(bool others_generate) const;

    Options options_;
    Hooks hooks_;
    Workplace workplace_;
    std::vector<Slot> slots_;
    std::vector<std::pair<size_t, std::move_only_function<void(std::vector<Slot>&)>>> slot_actions_;
    std::deque<std::shared_ptr<Task>> waiting_;
    std::vector<std::shared_ptr<Task>> active_;  ///< In the order of admission.
    std::deque<Retirement> retirements_;         ///< The latest, for requests that were on their way here.
    std::map<std::string, uint64_t> last_admissions_;  ///< The number of each tenant's latest.
    uint64_t admissions_ = 0;
    Turns turns_;
    double seconds_per_token_ = 0;  ///< Of the last sizeable batch.
};

}  // namespace reprise::scheduler
