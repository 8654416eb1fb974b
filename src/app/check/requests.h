#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "app/check/plan.h"
#include "app/check/session.h"
#include "app/generation.h"

// The requests that the trials make. They are greedy whatever the sampling flags say, but speculate and take
// adapters as a server's would.
namespace reprise::check {

/// A prompt, with the answer that it must always get.
struct Probe {
    scheduler::Request request;
    std::vector<scheduler::OutputToken> cold_answer;
    Speed cold_prefill;
};

/// Runs `prompt` without the cache. Its first `document_end` tokens count as a document, so that a model that
/// needs checkpoints gets one there, as it does under `reprise ask`.
Probe make_probe(Session& session, Tokens prompt, size_t document_end, size_t answer_tokens);

/// Submits the requests at once, and waits for all of them.
std::vector<app::GenerationResult> run_together(Session& session,
                                                std::span<const scheduler::Request> requests);

/// A request that generates `answer_tokens`, and neither uses the cache nor asks for logprobs.
scheduler::Request plain_request(Session& session, Tokens prompt, size_t answer_tokens);

/// Warms the engine up, and estimates its speed in a few seconds at most.
Pace measure_pace(Session& session);

/// Measures decode after a short prompt, for a few seconds.
void measure_decode(Session& session, const Pace& pace);

}  // namespace reprise::check
