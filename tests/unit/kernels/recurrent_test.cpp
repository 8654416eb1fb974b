#include "kernels/recurrent.h"

#include "kernels/every_target.h"

namespace reprise::kernels {
namespace {

/// Runs `kernel(state, out)`, and returns the outputs and then the state.
template <class Kernel>
Numbers advance(Numbers state, size_t rows, const Kernel& kernel) {
    Numbers out(rows);
    kernel(std::span(state), std::span(out));
    out.append_range(state);
    return out;
}

TEST(Recurrent, ConvolutionEqualsPlainLoops) {
    for (const size_t channels : {1, 16, 37}) {
        const Numbers inputs = random_numbers(channels * 9, 1);
        const Numbers taps = random_numbers(channels * 4, 2);
        Exact expected(channels);
        for (size_t i = 0; i < taps.size(); ++i)
            expected[i / 4] += double{taps[i]} * inputs[i / 4 * 9 + 5 + i % 4];
        expect_on_every_target(expected, 2e-6, [&] {
            return advance({}, channels,
                           [&](auto /*state*/, auto out) { convolve(&inputs[5], 9, taps, out); });
        });
    }
}

TEST(Recurrent, ScanEqualsPlainLoops) {
    constexpr size_t kRows = 5;
    for (const size_t size : {16, 37}) {
        for (const size_t decays : {size_t{1}, size}) {
            const Numbers state = random_numbers(kRows * size, 1);
            const Numbers x = random_numbers(kRows, 2);
            const Numbers a = random_numbers(decays, 3);
            const Numbers b = random_numbers(size, 4);
            const Numbers c = random_numbers(size, 5);
            Exact expected(kRows);
            for (size_t i = 0; i < state.size(); ++i) {
                expected.push_back(state[i] * std::exp(0.25 * a[i % size % decays]) +
                                   b[i % size] * 0.25 * x[i / size]);
                expected[i / size] += expected.back() * c[i % size];
            }
            expect_on_every_target(expected, 1e-5, [&] {
                return advance(state, kRows,
                               [&](auto now, auto out) { scan({x, 0.25F, a, b, c}, now, out); });
            });
        }
    }
}

TEST(Recurrent, DeltaRuleEqualsPlainLoops) {
    for (const size_t size : {16, 37}) {
        for (const size_t decays : {size_t{1}, size}) {
            const Numbers state = random_numbers(size * size, 1);
            const Numbers query = random_numbers(size, 2);
            const Numbers key = random_numbers(size, 3, 0.2F);
            const Numbers value = random_numbers(size, 4);
            const Numbers decay = random_numbers(decays, 5, 0.1F);
            const auto decayed = [&](size_t i) {
                return state[i] * std::exp(double{decay[i % size % decays]});
            };
            Exact recalled(size);
            for (size_t i = 0; i < state.size(); ++i) recalled[i / size] += decayed(i) * key[i % size];
            Exact expected(size);
            for (size_t i = 0; i < state.size(); ++i) {
                expected.push_back(decayed(i) + key[i % size] * (value[i / size] - recalled[i / size]) * 0.5);
                expected[i / size] += expected.back() * query[i % size] / std::sqrt(size);
            }
            expect_on_every_target(expected, 1e-5, [&] {
                return advance(state, size, [&](auto now, auto out) {
                    delta_rule({query, key, value, decay, 0.5F}, now, out);
                });
            });
        }
    }
}

}  // namespace
}  // namespace reprise::kernels
