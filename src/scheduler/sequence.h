#pragma once

#include <cstddef>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <span>

#include "scheduler/model_context.h"
#include "scheduler/prefix_grid.h"
#include "scheduler/request.h"
#include "scheduler/speculative/branch.h"
#include "scheduler/vision/image_feed.h"

namespace reprise::scheduler {

/// A request's tokens and page table in one slot of the engine. It caches their state as it grows. A failure
/// to cache never fails the request.
class Sequence {
public:
    struct Setup {
        CacheScope scope;
        size_t slot = 0;
        size_t prompt_length = 0;  ///< The request's tokens after these were generated.
        bool uses_cache = false;
        bool is_captured = false;  ///< Whether capture() will be called.
    };

    /// Opens the slot with the matched prefix. If that fails, it opens the slot empty, and updates
    /// `prefix_match` to say so. `request` must outlive this; tokens may be appended to its prompt.
    Sequence(ModelContext& model_context, const Request& request, Setup setup,
             cache::PrefixMatch& prefix_match);
    Sequence(const Sequence&) = delete;
    Sequence& operator=(const Sequence&) = delete;
    ~Sequence();

    [[nodiscard]] size_t length() const { return table_.length(); }
    [[nodiscard]] const kv::PageTable& table() const { return table_; }
    [[nodiscard]] const ImageFeed& images() const { return images_; }
    [[nodiscard]] std::optional<size_t> pin_at() const { return pin_at_; }

    [[nodiscard]] PrefixGrid grid() const {
        return {model_context_.engine.traits().prefix_grid, images_.spans()};
    }

    /// The leading tokens whose state may be cached. With a prefix grid, those are the whole chunks before
    /// the first that was cut short or generated.
    [[nodiscard]] size_t cacheable_length() const { return grid().is_on() ? grid_length_ : length(); }

    /// The most that cacheable_length() can become.
    [[nodiscard]] size_t cacheable_limit() const;

    /// The next chunk to compute: at most `budget` tokens, and none past `limit`, a break, or a checkpoint
    /// that can only be taken between batches. A joint image tile and a chunk of the prefix grid are never
    /// split, whatever the budget. Must not be called while images().awaits_encoder().
    [[nodiscard]] engine::DecodeInput next_input(size_t budget, size_t limit);

    /// Only after the last planned checkpoint, which always holds once prefill is done.
    [[nodiscard]] SpeculativeBranch begin_branch(size_t tokens, SpeculativeBranch::Passes runs) {
        return {model_context_.engine, setup_.slot, table_, tokens, runs};
    }

    /// Caches the pages and checkpoints that the last batch completed. Returns whether there was a
    /// checkpoint.
    bool after_forward();

    /// Caches its state up to cacheable_length(). Call it before closing the sequence.
    void cache_state();

    void stop_caching() { setup_.uses_cache = false; }

    /// Makes a chunk end at `position`, so that the state there can be shared.
    void break_at(size_t position) { breaks_.insert(position); }

    /// The state of its first `count` tokens, for another sequence to start from. If the model needs
    /// checkpoints, `count` must be length().
    kv::Prefix share(size_t count);

    /// Its whole state, with every checkpoint that RAM has on its path. Call cache_state() first.
    kv::Snapshot capture();

private:
    kv::PageTable open(cache::PrefixMatch& prefix_match);
    void plan_checkpoints(const cache::PrefixMatch& prefix_match);
    [[nodiscard]] size_t chunk_size(size_t budget, size_t limit) const;
    void align_to_grid(engine::DecodeInput& input);
    [[nodiscard]] cache::Turn turn() const;
    [[nodiscard]] bool only_prefills_document() const;
    [[nodiscard]] kv::Snapshot snapshot(size_t count) const;
    void save_pages(size_t count);
    void cache_checkpoint(const kv::PrioritizedCheckpoint& prioritized);

    ModelContext& model_context_;
    const Request& request_;
    Setup setup_;
    ImageFeed images_;
    kv::PageTable table_;
    size_t saved_length_;  ///< Leading tokens that the tiers below RAM have, or were sent.
    size_t grid_length_;   ///< The last length on the prefix grid that whole chunks have led to.
    size_t chunks_end_;    ///< Where the whole chunks so far end, including one that is being computed.
    std::deque<cache::CheckpointSite> planned_;
    std::vector<kv::PrioritizedCheckpoint> pending_;  ///< Checkpoints inside the current chunk.
    std::set<size_t> breaks_;
    std::optional<size_t> pin_at_;
    std::map<size_t, kv::PrioritizedCheckpoint> captured_;  ///< By position.
};

}  // namespace reprise::scheduler
