#include "app/check/cache_trials.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <optional>
#include <ranges>
#include <thread>
#include <utility>

#include "app/check/requests.h"
#include "app/check/reuse.h"
#include "base/error.h"
#include "cache/checkpoint_policy.h"

namespace reprise::check {
namespace {

using cache::CacheTier;
using Results = std::vector<app::GenerationResult>;

/// A small model may finish one request before the next is submitted, so what needs several at once is tried
/// this often.
constexpr int kAttempts = 3;

class CacheTrials {
public:
    CacheTrials(Session& session, const Plan& plan)
        : session_(session),
          plan_(plan),
          engine_(scheduler().properties()),
          rules_(session.options().runtime, engine_, plan) {}

    void run() {
        session_.begin_step("Reading a prompt cold");
        const Probe first = probe(session_.opening(plan_.prompt));
        Tokens answered = first.request.prompt;
        alone("new", "A new prompt", [&](Trial& trial) {
            const Results results = ask(trial, {&first, 1});
            for (const scheduler::OutputToken& token : results.front().tokens)
                answered.push_back(token.chosen.token);
        });
        alone("ram", "The same prompt, from RAM",
              [&](Trial& trial) { reuse(trial, first, plan_.prompt - 1, CacheTier::ram); });

        // The last token of an answer is never computed.
        const size_t conversation = answered.size() - 1;
        std::optional<Probe> turn;
        alone("answer", "After a generated answer", [&](Trial& trial) {
            settle(first);
            reuse(trial, turn.emplace(probe(extended(answered, plan_.question))), conversation);
        });
        const Probe& latest = turn && has_last_trial_run() ? *turn : first;

        try_fork(first);
        try_crowd();
        alone("displaced", "After others took the engine",
              [&](Trial& trial) { try_displaced(trial, latest); });
        try_disk(latest);
    }

private:
    [[nodiscard]] scheduler::EngineClient& scheduler() const { return session_.loaded().scheduler; }

    void alone(std::string_view name, std::string_view title, const std::function<void(Trial&)>& body) {
        const bool is_promised = engine_.exact || engine_.prefix_grid > 0;
        session_.run({.name = name, .title = title, .promises_bits = is_promised}, body);
    }

    void crowded(std::string_view name, std::string_view title, const std::function<void(Trial&)>& body) {
        session_.run({.name = name, .title = title, .promises_bits = engine_.exact}, body);
    }

    /// If not, its prompt is not in the cache.
    [[nodiscard]] bool has_last_trial_run() const {
        return session_.report().trials.back().agreement.has_value();
    }

    Tokens extended(TokenSpan start, size_t count) {
        Tokens tokens(std::from_range, start);
        tokens.append_range(session_.text(count));
        return tokens;
    }

    /// The fastest counts, as the others may have waited for a GPU to compile kernels or to divide its cache.
    Probe probe(Tokens prompt) {
        Probe made = make_probe(session_, std::move(prompt), plan_.cut, plan_.answer);
        std::optional<Speed>& best = session_.report().speeds.prefill;
        const bool is_faster = !best || made.cold_prefill.tokens_per_second() > best->tokens_per_second();
        if (made.cold_prefill.tokens >= plan_.prompt && is_faster) best = made.cold_prefill;
        return made;
    }

    /// Sends the requests at once, and judges their answers.
    Results ask(Trial& trial, std::span<const Probe> probes) {
        Results results = run_together(
            session_, probes | std::views::transform(&Probe::request) | std::ranges::to<std::vector>());
        for (const auto& [sent, result] : std::views::zip(probes, results)) {
            trial.prompt_tokens += result.prompt_tokens();
            trial.reused_tokens += result.summary.cached_tokens;
            trial.source = std::max(trial.source, result.summary.source);
            trial.judge(compare_answers(result.tokens, sent.cold_answer));
        }
        return results;
    }

    /// Skips `trial` if a request whose first `stored` tokens were read before would not find them.
    bool can_reuse(Trial& trial, const Probe& probe, size_t stored, ReuseRules::Tier tier) {
        const std::optional<std::string> obstacle = rules_.obstacle(rules_.owed(probe.request, stored), tier);
        if (obstacle) trial.skip(*obstacle);
        return !obstacle;
    }

    void judge_reuse(Trial& trial, const Probe& probe, const app::GenerationResult& result, size_t stored,
                     ReuseRules::Tier tier) {
        const size_t owed = rules_.owed(probe.request, stored);
        trial.expected_tokens += owed;
        rules_.judge(trial, result.summary, owed, tier);
    }

    /// Asks for a prompt whose first `stored` tokens were read before. Returns how fast they were restored.
    std::optional<Speed> reuse(Trial& trial, const Probe& probe, size_t stored, ReuseRules::Tier tier = {}) {
        if (!can_reuse(trial, probe, stored, tier)) return std::nullopt;
        settle(probe);
        const app::GenerationResult result = std::move(ask(trial, {&probe, 1}).front());
        judge_reuse(trial, probe, result, stored, tier);
        if (result.summary.cached_tokens == 0) return std::nullopt;
        return Speed{.tokens = result.summary.cached_tokens, .seconds = result.summary.restore_ms / 1000};
    }

    /// Waits until all earlier state is stored. On a prefix grid, that of an answer is only once the idle
    /// scheduler has prefilled it again.
    void settle(const Probe& probe) {
        while (scheduler().stats().idle_prefills > 0 && session_.still_wanted()())
            std::this_thread::sleep_for(std::chrono::milliseconds(1));
        const TokenSpan prompt = probe.request.prompt;
        scheduler().locate(probe.request.tenant, {&prompt, 1});  // It waits for the disk.
    }

    /// The fork computes the rest of its chunk anew, and must not be served the first prompt's later.
    void try_fork(const Probe& first) {
        const Tokens fork =
            extended(TokenSpan(first.request.prompt).first(plan_.cut), plan_.fork - plan_.cut);
        const bool resumes_anywhere = engine_.checkpoint_step == 1;
        alone("cut", "Cut in the middle of a chunk", [&](Trial& trial) {
            reuse(trial, probe(fork), resumes_anywhere ? plan_.cut : cache::document_checkpoint(plan_.cut));
        });
        alone("fork", "That fork, continued", [&](Trial& trial) {
            reuse(trial, probe(extended(fork, plan_.question)), has_last_trial_run() ? fork.size() - 1 : 0);
        });
    }

    /// Calls `round` until its requests have shared a batch, and keeps only the last outcome unless one
    /// fails.
    void until_together(Trial& trial, const std::function<void(Trial&, int attempt)>& round) {
        if (!has_crowd_) {
            trial.skip(plan_.crowd == 1 ? "-np is 1"
                                        : "no two requests shared a batch: -c or -ub may be too small");
            return;
        }
        const Trial blank = trial;
        for (int attempt = 0; attempt < kAttempts; ++attempt) {
            const scheduler::SchedulerStats before = scheduler().stats();
            round(trial = blank, attempt);
            const scheduler::SchedulerStats after = scheduler().stats();
            const bool was_together =
                after.batch_requests - before.batch_requests > after.batches - before.batches;
            if (was_together || trial.status != Trial::Status::passed) return;
        }
        has_crowd_ = false;
        trial.skip("no two requests shared a batch: -c or -ub may be too small");
    }

    void reuse_together(Trial& trial, CacheTier tier) {
        until_together(trial, [&](Trial& round, int /*attempt*/) {
            if (!can_reuse(round, crowd_.front(), plan_.crowd_prompt - 1, tier)) return;
            for (const Probe& member : crowd_) {
                if (tier == CacheTier::disk) scheduler().clear_ram(member.request.tenant);
            }
            settle(crowd_.front());
            const Results results = ask(round, crowd_);
            for (const auto& [member, result] : std::views::zip(crowd_, results))
                judge_reuse(round, member, result, member.request.prompt.size() - 1, tier);
        });
    }

    void try_crowd() {
        session_.begin_step("Reading a crowd's prompts cold");
        for (size_t i = 0; has_crowd_ && i < plan_.crowd; ++i) {
            const size_t length = plan_.crowd_prompt + i;
            crowd_.push_back(make_probe(session_, session_.opening(length), length, plan_.answer));
        }
        crowded("crowd", "New prompts in a crowd", [&](Trial& trial) {
            until_together(trial, [&](Trial& round, int attempt) {
                // A new tenant has nothing cached, and a queue of its own.
                for (const auto [i, member] : std::views::enumerate(crowd_))
                    member.request.tenant = fmt::format("crowd-{}-{}", attempt, i);
                ask(round, crowd_);
            });
        });
        alone("crowd_state", "Alone, on that crowd's state", [&](Trial& trial) {
            if (!has_crowd_) trial.skip(session_.report().trials.back().reason);
            for (size_t i = 0; has_crowd_ && i < crowd_.size(); ++i)
                reuse(trial, crowd_[i], crowd_[i].request.prompt.size() - 1);
        });
        crowded("crowd_ram", "In a crowd, from RAM",
                [&](Trial& trial) { reuse_together(trial, CacheTier::ram); });
    }

    /// The llama.cpp engine keeps a closed sequence until its place is needed, and must then be sent the
    /// state.
    void try_displaced(Trial& trial, const Probe& latest) {
        const size_t stored = latest.request.prompt.size() - 1;
        if (!can_reuse(trial, latest, stored, {})) return;
        std::vector<scheduler::Request> others;
        for (size_t i = 0; i < engine_.slots; ++i) {
            others.push_back(plain_request(session_, session_.opening(plan_.question), plan_.answer));
            others.back().tenant = fmt::format("other-{}", i);
        }
        const Trial blank = trial;
        for (int attempt = 0; attempt < kAttempts; ++attempt) {
            run_together(session_, others);
            settle(latest);
            const uint64_t uploaded = scheduler().stats().uploaded_bytes;
            const std::optional<Speed> speed = reuse(trial = blank, latest, stored);
            if (trial.status != Trial::Status::passed) return;
            if (engine_.engine == "exact" || scheduler().stats().uploaded_bytes > uploaded) {
                if (trial.source == CacheTier::ram) session_.report().speeds.restore_from_ram = speed;
                return;
            }
        }
        trial.skip("the state stayed in the engine");
    }

    void try_disk(const Probe& latest) {
        alone("disk", "From disk, after a restart", [&](Trial& trial) {
            const size_t stored = latest.request.prompt.size() - 1;
            if (!can_reuse(trial, latest, stored, CacheTier::disk)) return;
            session_.restart();
            session_.report().speeds.restore_from_disk = reuse(trial, latest, stored, CacheTier::disk);
        });
        crowded("crowd_disk", "In a crowd, from disk",
                [&](Trial& trial) { reuse_together(trial, CacheTier::disk); });
    }

    Session& session_;
    Plan plan_;
    scheduler::EngineProperties engine_;
    ReuseRules rules_;
    std::vector<Probe> crowd_;
    bool has_crowd_ = plan_.crowd > 1;  ///< Until its requests have failed to run together.
};

}  // namespace

void try_cache(Session& session) {
    const scheduler::EngineProperties engine = session.loaded().scheduler.properties();
    if (engine.context < kMinContext) {
        throw Error(ErrorKind::invalid,
                    fmt::format("a context of {} tokens is too short to check: give -c {} or more",
                                engine.context, kMinContext));
    }
    const kv::KvSpec state = session.loaded().scheduler.slot_state_spec().pool->shape();
    Report& report = session.report();
    report.memory.token_bytes = state.full.token_bytes();
    if (engine.checkpoint_step != 0)
        report.memory.checkpoint_bytes = state.checkpoint_bytes(state.window_tokens);

    session.begin_step("Measuring the speed");
    const Pace pace = measure_pace(session);
    measure_decode(session, pace);
    const Plan plan = make_plan(engine, state, pace);
    if (plan.prompt <= state.window_tokens) {
        report.notes.push_back(fmt::format(
            "The prompts were shorter than the model's sliding window of {} tokens.", state.window_tokens));
    }
    CacheTrials(session, plan).run();
    if (std::ranges::all_of(report.trials, [](const Trial& trial) { return trial.reused_tokens == 0; }))
        report.notes.emplace_back(
            "With these flags the cache reused nothing, so this run does not vouch for it.");
}

}  // namespace reprise::check
