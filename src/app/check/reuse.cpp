#include "app/check/reuse.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "cache/checkpoint_policy.h"

namespace reprise::check {
namespace {

using cache::CacheTier;

/// With fewer along a prompt than the trials take, only a document's checkpoint is sure to stay.
constexpr size_t kCheckpointsTaken = 8;

}  // namespace

ReuseRules::ReuseRules(const app::RuntimeOptions& options, scheduler::EngineProperties engine,
                       const Plan& plan)
    : engine_(std::move(engine)),
      checkpoints_(options.scheduler.checkpoints),
      wants_disk_(options.uses_cache_folder()),
      state_bytes_(plan.state_bytes) {}

size_t ReuseRules::owed(const scheduler::Request& request, size_t stored) const {
    if (engine_.checkpoint_step != 1 && checkpoints_.max_on_path < kCheckpointsTaken)
        stored = std::min(stored, cache::document_checkpoint(request.documents.front().end));
    return stored - stored % std::max<size_t>(engine_.prefix_grid, 1);
}

std::optional<std::string> ReuseRules::obstacle(size_t tokens, Tier tier) const {
    if (checkpoints_.max_pins == 0) return "--prefix-slots 0 turns the cache off";
    if (engine_.ram_budget == 0 && !wants_disk_) return "--cache-ram and --cache-disk are both 0";
    if (engine_.ram_budget == 0 && tier == CacheTier::ram) return "--cache-ram is 0";
    if (!wants_disk_ && tier == CacheTier::disk) return "--cache-disk is 0";
    if (engine_.checkpoint_step != 1 && checkpoints_.max_on_path == 0)
        return "this model resumes only at checkpoints, and --ctx-checkpoints is 0";
    if (tokens == 0) return "the context is too short for the prefix grid: raise -c, or lower --prefix-grid";
    return std::nullopt;
}

/// The flag of the budget that is to blame, if the state fits no tier that would do.
std::optional<std::string_view> ReuseRules::small_budget(Tier tier) const {
    if (tier != CacheTier::disk && engine_.ram_budget >= state_bytes_) return std::nullopt;
    if (tier != CacheTier::ram && engine_.disk_budget >= state_bytes_) return std::nullopt;
    return tier != CacheTier::disk && engine_.ram_budget > 0 ? "--cache-ram or --memory-limit"
                                                             : "--cache-disk";
}

void ReuseRules::judge(Trial& trial, const scheduler::RequestSummary& got, size_t tokens, Tier tier) const {
    if (got.cached_tokens >= tokens && (!tier || got.source == tier)) return;
    if (const std::optional<std::string_view> flag = small_budget(tier)) {
        trial.skip(fmt::format("{} is too small for the trials' state", *flag));
    } else if (got.cached_tokens < tokens) {
        trial.fail(fmt::format("a request reused {} tokens, where {} were cached (reason: {})",
                               got.cached_tokens, tokens, cache::name(got.reason)));
    } else {
        trial.fail(fmt::format("the state came from the wrong tier, {}", cache::name(got.source)));
    }
}

}  // namespace reprise::check
