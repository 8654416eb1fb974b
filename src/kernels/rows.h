#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

// Kernels on one row of floats. Spans have the length of `out`, which may be one of the inputs.
namespace reprise::kernels {

enum class Arithmetic : uint8_t { add, subtract, multiply, divide };

/// out = a (op) b. A `b` of one number is used for every element.
void combine(Arithmetic op, std::span<const float> a, std::span<const float> b, std::span<float> out);

/// out = x * factor + bias.
void scale(std::span<const float> x, float factor, float bias, std::span<float> out);

/// Rounds to F16.
void narrow(std::span<const float> x, std::span<uint16_t> out);

void widen(std::span<const uint16_t> halves, std::span<float> out);

enum class Norm : uint8_t {
    rms,    ///< x / sqrt(mean(x^2) + epsilon)
    layer,  ///< The same, after taking the mean from x.
    l2,     ///< x / max(|x|, epsilon)
};

void normalize(Norm norm, std::span<const float> x, float epsilon, std::span<float> out);

enum class Activation : uint8_t {
    silu,
    gelu,        ///< The approximation by tanh.
    gelu_erf,    ///< By its definition.
    gelu_quick,  ///< x * sigmoid(1.702 x)
    relu,
    sigmoid,
    tanh,
    exp,
    softplus,  ///< log(1 + exp(x))
};

/// out = f(x) * factor, or f(x) if `factor` is empty.
void activate(Activation f, std::span<const float> x, std::span<const float> factor, std::span<float> out);

/// gpt-oss's gate: out = g * sigmoid(steepness * g) * (clamp(factor, -limit, limit) + 1), g = min(x, limit).
void clamped_swiglu(std::span<const float> x, std::span<const float> factor, float steepness, float limit,
                    std::span<float> out);

/// Apertus's activation: beta * x, plus alpha_p * x^2 if x > 0,
/// or else alpha_n * (exp(min(x, epsilon)) - 1 - x).
struct Xielu {
    float alpha_n;
    float alpha_p;
    float beta;
    float epsilon;
};

void xielu(const Xielu& parameters, std::span<const float> x, std::span<float> out);

float sum(std::span<const float> x);

/// A `sink` is one more score, which takes its share and has no output. Minus infinity gives exactly zero.
void softmax(std::span<const float> x, std::optional<float> sink, std::span<float> out);

/// The orthonormal Walsh-Hadamard transform. The length is a power of two, and at least 16.
void hadamard(std::span<const float> x, std::span<float> out);

/// Which elements rotary position embedding pairs, among the first 2n.
enum class Pairing : uint8_t {
    adjacent,  ///< 2i and 2i + 1
    halves,    ///< i and n + i
};

/// Rotates n pairs by the angles whose n cosines and n sines make up `turns`, and copies the rest.
void rotate(Pairing pairing, std::span<const float> x, std::span<const float> turns, std::span<float> out);

}  // namespace reprise::kernels
