#include "app/check/agreement.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>
#include <vector>

#include "engine/deviation.h"

namespace reprise::check {
namespace {

using scheduler::OutputToken;
using scheduler::TokenLogprob;
using Steps = std::span<const OutputToken>;

/// As a share of the embedding's length. Their cosine is then at least 0.995.
constexpr double kMaxEmbeddingError = 0.1;

bool has_same_logprobs(const OutputToken& a, const OutputToken& b) {
    const auto entry = [](const TokenLogprob& listed) { return std::pair(listed.token, listed.logprob); };
    return entry(a.chosen) == entry(b.chosen) && std::ranges::equal(a.top, b.top, {}, entry, entry);
}

/// A column for each token that either answer lists at any step.
std::map<Token, size_t> columns_of(Steps found, Steps expected) {
    std::map<Token, size_t> columns;
    for (const Steps steps : {found, expected}) {
        for (const OutputToken& step : steps) {
            for (const TokenLogprob& listed : step.top) columns.emplace(listed.token, columns.size());
        }
    }
    return columns;
}

/// A token that a step does not list counts as its least likely one, which is the most that it can be.
engine::LogitRows rows_of(Steps steps, const std::map<Token, size_t>& columns) {
    engine::LogitRows rows;
    for (const OutputToken& step : steps) {
        std::vector<float>& row = rows.emplace_back(columns.size(), step.top.back().logprob);
        for (const TokenLogprob& listed : step.top) row[columns.at(listed.token)] = listed.logprob;
    }
    return rows;
}

double largest_difference(std::span<const float> a, std::span<const float> b) {
    double largest = 0;
    for (const auto [x, y] : std::views::zip(a, b)) largest = std::max(largest, std::abs(double{x} - y));
    return largest;
}

}  // namespace

Agreement worse(const Agreement& a, const Agreement& b) {
    return {.has_same_bits = a.has_same_bits && b.has_same_bits,
            .is_within_rounding = a.is_within_rounding && b.is_within_rounding,
            .largest_difference = std::max(a.largest_difference, b.largest_difference)};
}

Agreement compare_answers(Steps found, Steps expected) {
    if (std::ranges::equal(found, expected, has_same_logprobs)) return {};

    // Rounding can turn a near tie. The steps after that one continue different texts.
    const auto token = [](const OutputToken& step) { return step.chosen.token; };
    const auto same = std::ranges::mismatch(found, expected, {}, token, token).in1 - found.begin();
    found = found.first(std::min({static_cast<size_t>(same) + 1, found.size(), expected.size()}));

    const std::map<Token, size_t> columns = columns_of(found, expected);
    const engine::LogitRows found_rows = rows_of(found, columns);
    const engine::LogitRows expected_rows = rows_of(expected, columns);
    Agreement agreement{
        .has_same_bits = false,
        .is_within_rounding = engine::deviation(found_rows, expected_rows) <= engine::kMaxDeviation};
    for (const auto& [a, b] : std::views::zip(found_rows, expected_rows))
        agreement.largest_difference = std::max(agreement.largest_difference, largest_difference(a, b));
    return agreement;
}

Agreement compare_embeddings(std::span<const float> found, std::span<const float> expected) {
    double error = 0;
    double length = 0;
    for (const auto [x, y] : std::views::zip(found, expected)) {
        error = std::hypot(error, double{x} - y);
        length = std::hypot(length, double{y});
    }
    // A score may be near zero by chance.
    return {.has_same_bits = std::ranges::equal(found, expected),
            .is_within_rounding = error <= kMaxEmbeddingError * std::max(length, 1.0),
            .largest_difference = largest_difference(found, expected)};
}

}  // namespace reprise::check
