#pragma once

#include <cstddef>
#include <span>

// Kernels of recurrent layers. Each advances by one token, so batching cannot change a result.
namespace reprise::kernels {

/// A causal convolution of each channel with its own taps: out[c] = sum of taps[c][k] * inputs[c][k].
/// A channel's inputs are consecutive in time, and `stride` after those of the channel before.
void convolve(const float* inputs, size_t stride, std::span<const float> taps, std::span<float> out);

/// One head of a selective state space (Mamba). `state` has a row for each element of `x`.
struct ScanInput {
    std::span<const float> x;
    float step;
    std::span<const float> a;  ///< One number for the head, or one for each number of a row.
    std::span<const float> b;
    std::span<const float> c;
};

/// row = row * exp(step * a) + b * x * step; out = row . c
void scan(const ScanInput& input, std::span<float> state, std::span<float> out);

/// One head of a gated delta net. `state` has a row for each element of `value`.
struct DeltaInput {
    std::span<const float> query;
    std::span<const float> key;
    std::span<const float> value;
    std::span<const float> decay;  ///< Logarithms: one for the head, or one for each element of the key.
    float rate;
};

/// row *= exp(decay); row += key * (value - row . key) * rate; out = row . query / sqrt(size)
void delta_rule(const DeltaInput& input, std::span<float> state, std::span<float> out);

/// One head of linear attention with a decay. `state` has a row for each element of `key`, as long as
/// `value`.
struct LinearInput {
    std::span<const float> query;
    std::span<const float> key;
    std::span<const float> value;
    std::span<const float> decay;  ///< A factor for each row.
};

/// RWKV 6: out = sum of query[i] * (row i + bonus[i] * key[i] * value), and then
/// row i = row i * decay[i] + key[i] * value
void wkv6(const LinearInput& input, std::span<const float> bonus, std::span<float> state,
          std::span<float> out);

/// row i = row i * decay[i] + key[i] * value; out = scale * sum of query[i] * row i
void gated_linear_attention(const LinearInput& input, float scale, std::span<float> state,
                            std::span<float> out);

/// One head of RWKV 7. `state` has a row for each element of `value`, and the rest are as long as a row.
struct Wkv7Input {
    std::span<const float> query;
    std::span<const float> key;
    std::span<const float> value;
    std::span<const float> decay;  ///< Factors.
    std::span<const float> a;
    std::span<const float> b;
};

/// row = row * decay + key * value + b * (row . a); out = row . query
void wkv7(const Wkv7Input& input, std::span<float> state, std::span<float> out);

}  // namespace reprise::kernels
