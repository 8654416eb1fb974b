#pragma once

#include <chrono>
#include <cstddef>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "engine/engine.h"
#include "scheduler/generation.h"
#include "scheduler/job.h"
#include "scheduler/options.h"
#include "scheduler/tiers.h"

namespace reprise::scheduler {

/// One request, from its search of the cache to its last event. Only the scheduler's thread may call.
class Task {
public:
    /// What all tasks work with.
    struct Shared {
        engine::Engine& engine;
        Tiers& tiers;
        CheckpointOptions checkpoints;
    };

    Task(const Shared& shared, Request request, std::shared_ptr<Channel> channel);

    /// The most tokens that it will hold.
    [[nodiscard]] size_t claim() const {
        return prompt_length_ +
               std::min(generation_.limit(), shared_.engine.traits().context - prompt_length_);
    }

    /// Takes a slot, and searches the cache. `done` may be called on any thread; pass its result to start().
    void admit(size_t slot, std::function<void(Resumption)> done);
    void start(Resumption resumption);

    [[nodiscard]] size_t slot() const { return slot_; }
    [[nodiscard]] bool is_running() const { return table_.has_value(); }
    [[nodiscard]] bool is_reading() const { return table_ && table_->length() < prompt_length_; }
    [[nodiscard]] bool has_ended() const { return has_ended_; }
    [[nodiscard]] bool is_cancelled() const { return channel_->cancelled(); }

    /// Its next tokens, at most `room` and never past a checkpoint. Only while it is running.
    [[nodiscard]] engine::Run next_run(size_t room);

    /// Goes on from the outcome of that run.
    void advance(const engine::Outcome& outcome);

    /// Ends with `error`, but caches the work done.
    void interrupt(const Error& error);

    /// Ends with `error`, and caches nothing more.
    void fail(const Error& error);

    void add_pages_in_use(std::vector<pages::Page>& pages) const;

private:
    using Clock = std::chrono::steady_clock;

    void open(Resumption& resumption);
    void plan(const Resumption& resumption);
    void report() const;
    [[nodiscard]] pages::Snapshot snapshot(size_t length) const;
    void save_whole_pages();
    void keep(std::optional<pages::Rank> checkpoint);
    void keep_at_end();
    void end(Event last);

    const Shared& shared_;
    Request request_;  ///< Generated tokens are added to its prompt.
    size_t prompt_length_;
    std::shared_ptr<Channel> channel_;
    Generation generation_;
    bool uses_cache_;

    size_t slot_ = 0;
    std::optional<pages::Table> table_;
    std::deque<cache::Mark> planned_;
    size_t saved_ = 0;  ///< Tokens that the disk was given or had.
    bool has_ended_ = false;

    Summary summary_;
    Clock::time_point phase_start_;  ///< Of reading, then of generating.
};

/// The tokens between interval checkpoints; zero if there are none, and 1 if any token can be resumed at.
size_t checkpoint_step(engine::Engine& engine, const CheckpointOptions& options);

}  // namespace reprise::scheduler
