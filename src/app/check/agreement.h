#pragma once

#include <span>

#include "scheduler/request.h"

namespace reprise::check {

/// How near an answer is to the one that it should equal.
struct Agreement {
    bool has_same_bits = true;
    bool is_within_rounding = true;
    double largest_difference = 0;  ///< Of a logprob, or of a number in an embedding.
};

/// The worse of the two in each respect.
Agreement worse(const Agreement& a, const Agreement& b);

/// Compares the top logprobs of two answers, up to the first token at which they part. Each needs two tokens
/// or more. What counts as rounding is as in the self-check: see engine::deviation.
Agreement compare_answers(std::span<const scheduler::OutputToken> found,
                          std::span<const scheduler::OutputToken> expected);

/// Compares two embeddings of one size, or a reranker's scores.
Agreement compare_embeddings(std::span<const float> found, std::span<const float> expected);

}  // namespace reprise::check
