#pragma once

#include <cstddef>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <span>

#include "scheduler/model_context.h"
#include "scheduler/request.h"
#include "scheduler/speculative/branch.h"
#include "scheduler/vision/image_feed.h"

namespace reprise::scheduler {

/// A request's tokens in a slot of the engine, and the caching of their state as it grows.
/// A failure to cache costs only reuse.
class Sequence {
public:
    struct Setup {
        CacheScope scope;
        size_t slot = 0;
        size_t prompt_length = 0;  ///< The request's tokens after these were generated.
        bool uses_cache = false;
        bool is_captured = false;  ///< Whether capture() will be called.
    };

    /// Opens the slot at `prefix_match`, or if that fails at the start, and then changes `prefix_match` to
    /// say so. `request` must outlive this; tokens may be added to its prompt.
    Sequence(ModelContext& model_context, const Request& request, Setup setup,
             cache::PrefixMatch& prefix_match);
    Sequence(const Sequence&) = delete;
    Sequence& operator=(const Sequence&) = delete;
    ~Sequence();

    [[nodiscard]] size_t length() const { return table_.length(); }
    [[nodiscard]] const kv::PageTable& table() const { return table_; }
    [[nodiscard]] const ImageFeed& images() const { return images_; }
    [[nodiscard]] std::optional<size_t> pin_at() const { return pin_at_; }

    /// The next tokens: at most `room`, and none past `limit`, a pause, or a checkpoint that needs the run to
    /// end. A joint tile comes whole, whatever the room. Not while its images are starved.
    [[nodiscard]] engine::DecodeInput next_input(size_t budget, size_t limit);

    /// Only past the last checkpoint that is planned, as one is after the prompt.
    [[nodiscard]] SpeculativeBranch begin_branch(size_t tokens, SpeculativeBranch::Passes runs) {
        return {model_context_.engine, setup_.slot, table_, tokens, runs};
    }

    /// Caches what that run has made due.
    void after_forward();

    /// Caches all that it has, since it is about to go.
    void cache_state();

    void stop_caching() { setup_.uses_cache = false; }

    /// Ends a run at `position`, so that it can be shared there.
    void break_at(size_t position) { breaks_.insert(position); }

    /// Its first `count` tokens, for another sequence to start from. Only all of them, if the model needs
    /// checkpoints.
    kv::Prefix share(size_t count);

    /// Its whole state, with every checkpoint that RAM has along it. Call keep_all() first.
    kv::Snapshot capture();

private:
    kv::PageTable open(cache::PrefixMatch& prefix_match);
    void plan_checkpoints(const cache::PrefixMatch& prefix_match);
    [[nodiscard]] bool only_prefills_document() const;
    [[nodiscard]] kv::Snapshot snapshot(size_t count) const;
    void save_pages(size_t count);
    void cache_checkpoint(const kv::PrioritizedCheckpoint& prioritized);

    ModelContext& model_context_;
    const Request& request_;
    Setup setup_;
    ImageFeed images_;
    kv::PageTable table_;
    size_t saved_length_;  ///< Tokens that the tiers below RAM were given or had.
    std::deque<cache::CheckpointSite> planned_;
    std::vector<kv::PrioritizedCheckpoint> pending_;  ///< Those that the present run passes without ending.
    std::set<size_t> breaks_;
    std::optional<size_t> pin_at_;
    std::map<size_t, kv::PrioritizedCheckpoint> captured_;  ///< By position.
};

}  // namespace reprise::scheduler
