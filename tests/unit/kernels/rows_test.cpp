#include "kernels/rows.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <numbers>
#include <numeric>

#include "kernels/every_target.h"

namespace reprise::kernels {
namespace {

/// Compares `kernel(x, y, out)` with `plain(x, y, i)` at every short length, also in place.
void expect_rows(
    double tolerance,
    const std::function<void(std::span<const float>, std::span<const float>, std::span<float>)>& kernel,
    const std::function<double(const Numbers&, const Numbers&, size_t)>& plain, size_t shortest = 1) {
    for (size_t size = shortest; size < 70; ++size) {
        const Numbers x = random_numbers(size, 1, 3);
        const Numbers y = random_numbers(size, 2);
        Exact expected(size);
        for (size_t i = 0; i < size; ++i) expected[i] = plain(x, y, i);
        expect_on_every_target(expected, tolerance, [&] {
            Numbers out(size + 1, 7);
            kernel(x, y, std::span(out).first(size));
            EXPECT_EQ(out.back(), 7);
            out.pop_back();
            Numbers in_place = x;
            kernel(in_place, y, in_place);
            EXPECT_TRUE(same_bits(in_place, out));
            return out;
        });
    }
}

double sigmoid(double x) {
    return 1 / (1 + std::exp(-x));
}

TEST(Rows, Arithmetic) {
    const auto of = [](Arithmetic op) { return [op](auto x, auto y, auto out) { combine(op, x, y, out); }; };
    expect_rows(0, of(Arithmetic::add), [](auto& x, auto& y, size_t i) { return x[i] + y[i]; });
    expect_rows(0, of(Arithmetic::subtract), [](auto& x, auto& y, size_t i) { return x[i] - y[i]; });
    expect_rows(0, of(Arithmetic::multiply), [](auto& x, auto& y, size_t i) { return x[i] * y[i]; });
    expect_rows(
        0, [](auto x, auto y, auto out) { combine(Arithmetic::divide, x, y.first(1), out); },
        [](auto& x, auto& y, size_t i) { return x[i] / y[0]; });
    expect_rows(
        1e-6, [](auto x, auto /*y*/, auto out) { scale(x, 0.3F, 2, out); },
        [](auto& x, auto& /*y*/, size_t i) { return x[i] * 0.3 + 2; });
}

TEST(Rows, Norms) {
    for (const Norm norm : {Norm::rms, Norm::layer, Norm::l2}) {
        expect_rows(
            2e-6, [&](auto x, auto /*y*/, auto out) { normalize(norm, x, 1e-5F, out); },
            [&](auto& x, auto& /*y*/, size_t i) {
                const auto count = static_cast<double>(x.size());
                const double mean =
                    norm == Norm::layer ? std::accumulate(x.begin(), x.end(), 0.0) / count : 0;
                double squares = 0;
                for (const double value : x) squares += (value - mean) * (value - mean);
                return (x[i] - mean) / std::sqrt(norm == Norm::l2 ? squares : squares / count + 1e-5);
            });
    }
}

TEST(Rows, Activations) {
    const auto expect = [](Activation f, double (*plain)(double)) {
        expect_rows(
            4e-6, [&](auto x, auto y, auto out) { activate(f, x, y, out); },
            [&](auto& x, auto& y, size_t i) { return plain(x[i]) * y[i]; });
    };
    expect(Activation::silu, [](double x) { return x * sigmoid(x); });
    expect(Activation::gelu, [](double x) {
        return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    });
    expect(Activation::gelu_erf, [](double x) { return x / 2 * (1 + std::erf(x / std::numbers::sqrt2)); });
    expect(Activation::gelu_quick, [](double x) { return x * sigmoid(1.702 * x); });
    expect(Activation::relu, [](double x) { return std::max(x, 0.0); });
    expect(Activation::sigmoid, sigmoid);
    expect(Activation::tanh, [](double x) { return std::tanh(x); });
    expect(Activation::softplus, [](double x) { return std::log1p(std::exp(x)); });
    expect_rows(
        4e-6, [](auto x, auto y, auto out) { clamped_swiglu(x, y, 1.7F, 1.5F, out); },
        [](auto& x, auto& y, size_t i) {
            const double gate = std::min(x[i], 1.5F);
            return gate * sigmoid(1.7 * gate) * (std::clamp(y[i], -1.5F, 1.5F) + 1);
        });
}

TEST(Rows, ExtremeInputsStayFinite) {
    const auto of = [](Activation f) {
        return [f] {
            Numbers out{-1e30F, -200, 0, 200};
            activate(f, out, {}, out);
            return out;
        };
    };
    expect_on_every_target({0, 0, 0, 200}, 1e-6, of(Activation::silu));
    expect_on_every_target({0, 0, 0, 200}, 1e-6, of(Activation::gelu));
    expect_on_every_target({-1, -1, 0, 1}, 0, of(Activation::tanh));
    expect_on_every_target({0, 0, std::numbers::ln2, 200}, 1e-6, of(Activation::softplus));
}

TEST(Rows, SoftmaxGivesNothingToHiddenScores) {
    expect_on_every_target({0.5, 0, 0.5}, 0, [] {
        Numbers out{-1000, -INFINITY, -1000};
        softmax(out, std::nullopt, out);
        return out;
    });
}

TEST(Rows, NarrowingRoundsToTheNearestHalf) {
    expect_on_every_target({0, 0x3C00, 0x3C01, 0xC000, 0xFC00, 7}, 0, [] {
        std::vector<uint16_t> out(6, 7);
        narrow(Numbers{0, 1.0004F, 1.0006F, -2, -INFINITY}, std::span(out).first(5));
        return Numbers(out.begin(), out.end());
    });
}

TEST(Rows, WideningKeepsInfinity) {
    expect_on_every_target({0, 1, -65504, -1e9, 7}, 0, [] {
        Numbers out(5, 7);
        widen(std::vector<uint16_t>{0, 0x3C00, 0xFBFF, 0xFC00}, std::span(out).first(4));
        std::ranges::replace(out, -INFINITY, -1e9F);
        return out;
    });
}

TEST(Rows, ExpIsRightToSixDigits) {
    const Numbers x = random_numbers(5000, 3, 2);
    expect_on_every_target(Exact(x.size(), 1), 1e-6, [&] {
        Numbers out(x.size());
        activate(Activation::exp, x, {}, out);
        for (size_t i = 0; i < x.size(); ++i) out[i] = static_cast<float>(out[i] / std::exp(double{x[i]}));
        return out;
    });
}

TEST(Rows, RotationTurnsPairsAndKeepsTheRest) {
    for (const Pairing pairing : {Pairing::adjacent, Pairing::halves}) {
        const auto pairs = [](size_t size) { return size * 2 / 5; };
        expect_rows(
            4e-6, [&](auto x, auto y, auto out) { rotate(pairing, x, y.first(2 * pairs(x.size())), out); },
            [&](auto& x, auto& y, size_t i) -> double {
                const size_t n = pairs(x.size());
                if (i >= 2 * n) return x[i];
                const bool adjacent = pairing == Pairing::adjacent;
                const size_t pair = adjacent ? i / 2 : i % n;
                const size_t first = adjacent ? 2 * pair : pair;
                const double a = x[first];
                const double b = x[first + (adjacent ? 1 : n)];
                return i == first ? a * y[pair] - b * y[n + pair] : a * y[n + pair] + b * y[pair];
            },
            3);
    }
}

TEST(Rows, HadamardEqualsItsMatrix) {
    for (const size_t size : {16, 64, 256}) {
        const Numbers x = random_numbers(size, 4);
        Exact expected(size);
        for (size_t i = 0; i < size * size; ++i) {
            expected[i / size] += (std::popcount((i / size) & (i % size)) % 2 == 0 ? 1.0 : -1.0) *
                                  x[i % size] / std::sqrt(size);
        }
        expect_on_every_target(expected, 2e-6, [&] {
            Numbers out(size);
            hadamard(x, out);
            return out;
        });
    }
}

}  // namespace
}  // namespace reprise::kernels
