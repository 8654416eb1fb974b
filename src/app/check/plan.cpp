#include "app/check/plan.h"

#include <algorithm>
#include <cassert>

#include "base/os/mapped_memory.h"
#include "kv/page_layout.h"

namespace reprise::check {
namespace {

// All trials together prefill the prompt about seven times, and decode thirty answers.
constexpr double kSecondsPerPrompt = 4;
constexpr double kSecondsPerAnswer = 0.5;

/// A longer prompt would show nothing new, unless the sliding window is longer too.
constexpr size_t kLongEnough = 4096;
constexpr size_t kMinAnswer = 4;
constexpr size_t kMaxAnswer = 16;
constexpr size_t kMaxQuestion = 16;
constexpr size_t kMaxCrowd = 4;

/// The checkpoints that the trials' requests leave, apart from those at intervals.
constexpr size_t kCheckpointsLeft = 32;

size_t tokens_in(double seconds, double per_second, size_t fewest, size_t most) {
    return static_cast<size_t>(
        std::clamp(seconds * per_second, static_cast<double>(fewest), static_cast<double>(most)));
}

uint64_t bytes_to_cache(const Plan& plan, const scheduler::EngineProperties& engine,
                        const kv::KvSpec& state) {
    // Each request may also have a page of its own at either end.
    const size_t tokens = plan.prompt + plan.fork + plan.crowd * plan.crowd_prompt + 32 * kv::kPageTokens;
    const bool is_whole = engine.checkpoint_step == 0;
    const uint64_t checkpoint =
        is_whole ? plan.prompt * state.opaque_bytes : state.checkpoint_bytes(plan.prompt);
    const size_t checkpoints = kCheckpointsLeft + (is_whole ? 0 : tokens / engine.checkpoint_step);
    // A draft model shares the budgets, and is no larger.
    return (engine.has_draft ? 2 : 1) * (tokens * state.full.token_bytes() + checkpoints * checkpoint);
}

bool exceeds(uint64_t bytes, uint64_t budget) {
    return budget > 0 && bytes > budget;
}

/// Fills in the prompts, of which the first has at most `length` tokens.
void lay_out(Plan& plan, size_t length, size_t chunk, const scheduler::EngineProperties& engine) {
    const size_t chunks = (length + plan.answer / 2) / chunk;
    plan.prompt = chunks >= 2 ? chunks * chunk - plan.answer / 2 : length;

    const size_t start = plan.prompt > chunk + 4 ? std::max<size_t>(1, chunks / 2) * chunk : 0;
    plan.cut = (start + std::min(chunk, plan.prompt - start) / 2) | 1U;  // Odd, to be off a finer grid too.
    plan.fork = std::min(start + chunk + plan.question, plan.prompt + plan.answer + plan.question);

    plan.crowd = std::min(engine.slots, kMaxCrowd);
    // The engine may give each of them an equal part of the context.
    const size_t share = engine.total_context / plan.crowd;
    const size_t roomy = std::min(plan.prompt / plan.crowd, share / 2);
    plan.crowd_prompt = std::min(std::max(roomy, chunk + plan.question), plan.prompt);
}

}  // namespace

Plan make_plan(const scheduler::EngineProperties& engine, const kv::KvSpec& state, const Pace& pace) {
    assert(engine.context >= kMinContext);
    const size_t most = engine.context / 16;
    Plan plan{.question = std::min(kMaxQuestion, most),
              .answer = std::min(tokens_in(kSecondsPerAnswer, pace.decode, kMinAnswer, kMaxAnswer), most)};

    // The longest request is the fork's follow-up.
    const size_t room = engine.context - 1 - 2 * (plan.question + plan.answer);
    const size_t chunk =
        round_up(std::min(kv::kPageTokens, room / 2), std::max<size_t>(engine.prefix_grid, 1));
    const size_t shortest = std::min(2 * chunk, room);
    const size_t longest = std::min(std::max(kLongEnough, state.window_tokens + 2 * chunk), room);
    for (size_t length = tokens_in(kSecondsPerPrompt, pace.prefill, shortest, longest);;
         length = std::max(length / 2, shortest)) {
        lay_out(plan, length, chunk, engine);
        plan.state_bytes = bytes_to_cache(plan, engine, state);
        const bool fits =
            !exceeds(plan.state_bytes, engine.ram_budget) && !exceeds(plan.state_bytes, engine.disk_budget);
        if (fits || length == shortest) return plan;
    }
}

}  // namespace reprise::check
