#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <random>
#include <vector>

#include "kernels/other_machines.h"
#include "kernels/target.h"

namespace reprise::kernels {

using Numbers = std::vector<float>;
using Exact = std::vector<double>;

inline Numbers random_numbers(size_t count, unsigned seed, float spread = 1) {
    std::mt19937 random(seed);
    std::normal_distribution<float> normal(0, spread);
    Numbers numbers(count);
    for (float& number : numbers) number = normal(random);
    return numbers;
}

inline bool same_bits(const Numbers& a, const Numbers& b) {
    return a.size() == b.size() && std::memcmp(a.data(), b.data(), a.size() * sizeof(float)) == 0;
}

/// Checks that `compute()` is within `tolerance` of `expected` on every target that the machine runs, and
/// the same bits on all that have a fused multiply-add.
template <class Compute>
void expect_on_every_target(const Exact& expected, double tolerance, const Compute& compute) {
    Numbers first;
    for (const std::string& name : available_targets()) {
        SCOPED_TRACE(name);
        select_target(name);
        const Numbers result = compute();
        ASSERT_EQ(result.size(), expected.size());
        for (size_t i = 0; i < result.size(); ++i)
            ASSERT_NEAR(result[i], expected[i], tolerance) << "at " << i;
        if (!current_target().has_fma) continue;
        if (first.empty()) first = result;
        ASSERT_TRUE(same_bits(result, first));
    }
    if (!first.empty()) record_result(first);
}

}  // namespace reprise::kernels
