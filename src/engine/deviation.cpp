#include "engine/deviation.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace reprise::engine {
namespace {

/// The standard deviation of the differences, as a shift of all logits changes no probability.
double logit_distance(std::span<const float> a, std::span<const float> b) {
    double sum = 0;
    double squares = 0;
    for (size_t i = 0; i < a.size(); ++i) {
        const double difference = a[i] == b[i] ? 0 : double{a[i]} - b[i];  // Both may be minus infinity.
        sum += difference;
        squares += difference * difference;
    }
    if (!std::isfinite(squares)) return std::numeric_limits<double>::infinity();
    const auto count = static_cast<double>(a.size());
    return std::sqrt(std::max(0.0, squares - sum * sum / count) / count);
}

double median_of(std::vector<double> values) {
    std::ranges::sort(values);
    return values[values.size() / 2];
}

}  // namespace

double deviation(std::span<const std::vector<float>> found, std::span<const std::vector<float>> expected) {
    std::vector<double> errors;
    std::vector<double> steps;
    for (size_t i = 0; i < expected.size(); ++i) {
        if (i < found.size()) errors.push_back(logit_distance(found[i], expected[i]));
        steps.push_back(logit_distance(expected[i], expected[(i + 1) % expected.size()]));
    }
    const double error = median_of(std::move(errors));
    return error == 0 ? 0 : error / median_of(std::move(steps));
}

}  // namespace reprise::engine
