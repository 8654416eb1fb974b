#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "app/check/plan.h"
#include "app/check/report.h"
#include "app/runtime.h"
#include "scheduler/request.h"

namespace reprise::check {

/// What the cache owes a request under a server's options. A cache that reused nothing would equal a cold run
/// too, so a trial that does not get this has not passed.
class ReuseRules {
public:
    /// Where state must come from. If absent, any tier will do.
    using Tier = std::optional<cache::CacheTier>;

    ReuseRules(const app::RuntimeOptions& options, scheduler::EngineProperties engine, const Plan& plan);

    /// The fewest tokens that `request` reuses, if an earlier one left the state of its first `stored`.
    [[nodiscard]] size_t owed(const scheduler::Request& request, size_t stored) const;

    /// Why a request that is owed `tokens` cannot show that `tier` works. Absent if it can.
    [[nodiscard]] std::optional<std::string> obstacle(size_t tokens, Tier tier) const;

    /// Fails `trial` if a request got less than the `tokens` that it was owed from `tier`. If a budget is too
    /// small to hold the trials' state, it is skipped instead.
    void judge(Trial& trial, const scheduler::RequestSummary& got, size_t tokens, Tier tier) const;

private:
    [[nodiscard]] std::optional<std::string_view> small_budget(Tier tier) const;

    scheduler::EngineProperties engine_;
    scheduler::CheckpointOptions checkpoints_;
    bool wants_disk_;
    uint64_t state_bytes_;
};

}  // namespace reprise::check
