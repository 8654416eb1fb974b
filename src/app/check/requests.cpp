#include "app/check/requests.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace reprise::check {
namespace {

/// A logprob also depends on all other logits, through their sum.
constexpr size_t kComparedLogprobs = 256;

app::GenerationResult run_alone(Session& session, const scheduler::Request& request) {
    return std::move(run_together(session, {&request, 1}).front());
}

Speed prefill_speed(const scheduler::RequestSummary& summary) {
    return {.tokens = summary.computed_tokens, .seconds = summary.prompt_ms / 1000};
}

/// The first token comes with the prefill.
Speed decode_speed(const scheduler::RequestSummary& summary) {
    return {.tokens = summary.generated_tokens - 1, .seconds = summary.generate_ms / 1000};
}

}  // namespace

scheduler::Request plain_request(Session& session, Tokens prompt, size_t answer_tokens) {
    return {.prompt = std::move(prompt),
            .max_tokens = answer_tokens,
            .sampling = {.temperature = 0, .ignore_eos = true},
            .speculation = session.loaded().defaults.speculation,
            .use_cache = false};
}

std::vector<app::GenerationResult> run_together(Session& session,
                                                std::span<const scheduler::Request> requests) {
    std::vector<scheduler::RequestHandle> handles;
    handles.reserve(requests.size());
    for (const scheduler::Request& request : requests)
        handles.push_back(session.loaded().scheduler.submit(request));
    return app::await_results(std::move(handles), {.still_wanted = session.still_wanted()});
}

Probe make_probe(Session& session, Tokens prompt, size_t document_end, size_t answer_tokens) {
    scheduler::Request request = plain_request(session, std::move(prompt), answer_tokens);
    request.top_logprobs = kComparedLogprobs;
    // Rounding is measured against the change from one step to the next, so no token may follow itself.
    request.sampling.repeat_last_n = 1;
    request.sampling.presence_penalty = 1000;
    app::GenerationResult cold = run_alone(session, request);

    request.use_cache = true;
    request.documents = {{.end = document_end}};
    return {.request = std::move(request),
            .cold_answer = std::move(cold.tokens),
            .cold_prefill = prefill_speed(cold.summary)};
}

Pace measure_pace(Session& session) {
    constexpr size_t kAnswer = 4;
    constexpr double kEnoughSeconds = 0.5;
    const size_t longest = std::min<size_t>(1024, session.loaded().scheduler.properties().context / 2);
    const auto run = [&](size_t length) {
        return run_alone(session, plain_request(session, session.opening(length), kAnswer)).summary;
    };
    size_t length = std::min<size_t>(32, longest);
    run(length);  // It reads the weights in, and a GPU compiles its kernels.
    scheduler::RequestSummary last = run(length);
    // A GPU is far from its speed on a short prompt.
    while (prefill_speed(last).seconds < kEnoughSeconds && 2 * length <= longest) last = run(length *= 2);
    return {.prefill = prefill_speed(last).tokens_per_second(),
            .decode = decode_speed(last).tokens_per_second()};
}

void measure_decode(Session& session, const Pace& pace) {
    constexpr double kSeconds = 3;
    const size_t half = session.loaded().scheduler.properties().context / 2;
    const size_t tokens = std::min(static_cast<size_t>(std::clamp(kSeconds * pace.decode, 8.0, 128.0)), half);
    const Tokens prompt = session.opening(std::min<size_t>(32, half - 1));
    const scheduler::RequestSummary summary =
        run_alone(session, plain_request(session, prompt, tokens)).summary;
    session.report().speeds.decode = decode_speed(summary);
    if (summary.draft_tokens == 0) return;
    session.report().notes.push_back(
        fmt::format("Decode was timed with speculation, and {} of {} draft tokens were accepted.",
                    summary.accepted_tokens, summary.draft_tokens));
}

}  // namespace reprise::check
