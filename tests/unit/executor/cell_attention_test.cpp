// Attention over llama.cpp's KV cache, against the same attention as separate ops on llama.cpp's kernels.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <vector>

#include "executor/graphs.h"

namespace reprise::executor {
namespace {

/// The cells of a full window's ring, where the newest token is not in the last cell.
float ring_bias(int stream, int token, int cell) {
    const int age = (300 + 70 * stream + token - cell + 600) % 600;
    return age < 400 ? static_cast<float>(-age) / 8 : -INFINITY;
}

float causal_bias(int stream, int token, int cell) {
    return cell <= 290 - 200 * stream + token ? 0 : -INFINITY;
}

struct CachedAttention {
    static constexpr int64_t kCells = 600;
    static constexpr int64_t kKvHeads = 2;

    ggml_type type = GGML_TYPE_F16;
    int64_t size = 64;
    int64_t latent_values = 0;  ///< If not zero, the values are the first of the keys' elements.
    int64_t group = 3;
    int64_t tokens = 1;
    int64_t streams = 1;
    std::function<float(int stream, int token, int cell)> bias = causal_bias;
    float alibi = 0;
    float soft_cap = 0;
    bool has_sinks = false;

    /// As llama.cpp lays it out, with the heads of a cell side by side. Unless `is_stored`, it is in floats.
    ggml_tensor* cache(Builder& builder, unsigned seed, bool is_stored) const {
        const std::vector shape{size, kKvHeads, kCells, streams};
        Numbers numbers = kernels::random_numbers(size * kKvHeads * kCells * streams, seed);
        const auto count = static_cast<int64_t>(numbers.size());
        std::vector<std::byte> stored(ggml_row_size(type, count));
        ggml_quantize_chunk(type, numbers.data(), stored.data(), 0, count / size, size, nullptr);
        ggml_get_type_traits(type)->to_float(stored.data(), numbers.data(), count);
        return is_stored ? builder.given(type, shape, stored) : builder.given(GGML_TYPE_F32, shape, numbers);
    }

    ggml_tensor* mask(Builder& builder) const {
        if (!bias) return nullptr;
        Numbers biases;
        for (int row = 0; row < streams * tokens; ++row) {
            for (int cell = 0; cell < kCells; ++cell)
                biases.push_back(bias(row / static_cast<int>(tokens), row % static_cast<int>(tokens), cell));
        }
        return builder.halves(builder.given(GGML_TYPE_F32, {kCells, tokens, 1, streams}, biases));
    }

    ggml_tensor* build(Builder& builder, bool is_fused) const {
        ggml_context* context = builder.context();
        const auto by_head = [&](ggml_tensor* tensor) { return ggml_permute(context, tensor, 0, 2, 1, 3); };
        ggml_tensor* queries = by_head(builder.random({size, kKvHeads * group, tokens, streams}));
        ggml_tensor* sinks = has_sinks ? builder.random({kKvHeads * group}) : nullptr;
        ggml_tensor* keys = cache(builder, 10, is_fused);
        ggml_tensor* values = latent_values == 0
                                  ? cache(builder, 11, is_fused)
                                  : ggml_view_4d(context, keys, latent_values, kKvHeads, kCells, streams,
                                                 keys->nb[1], keys->nb[2], keys->nb[3], 0);
        if (is_fused) {
            ggml_tensor* node = ggml_flash_attn_ext(context, queries, by_head(keys), by_head(values),
                                                    mask(builder), 0.2F, alibi, soft_cap);
            ggml_flash_attn_ext_add_sinks(node, sinks);
            return node;
        }
        ggml_tensor* scores = ggml_scale(context, ggml_mul_mat(context, by_head(keys), queries), 0.2F);
        if (soft_cap != 0)
            scores =
                ggml_scale(context, ggml_tanh(context, ggml_scale(context, scores, 1 / soft_cap)), soft_cap);
        scores = ggml_soft_max_ext(context, scores, mask(builder), 1, alibi);
        ggml_soft_max_add_sinks(scores, sinks);
        values = ggml_cont(context, ggml_transpose(context, by_head(values)));
        return ggml_cont(context, by_head(ggml_mul_mat(context, values, scores)));
    }

    [[nodiscard]] Numbers on_share(size_t threads) const {
        Executor executor(threads);
        executor.act_as_cpu_share();
        Numbers numbers;
        executor.run(
            [&] { numbers = compute([&](Builder& builder) { return build(builder, true); }, &executor); });
        EXPECT_TRUE(executor.inexact_operations().empty());
        return numbers;
    }

    void expect_as_unfused() const {
        const Numbers expected = compute([&](Builder& builder) { return build(builder, false); }, nullptr);
        kernels::expect_on_every_target(Exact(expected.begin(), expected.end()), 2e-5,
                                        [&] { return on_share(1); });
    }
};

class Cells : public testing::Test {
protected:
    static void SetUpTestSuite() { ggml_backend_load_all(); }
};

TEST_F(Cells, AttentionReadsEveryTypeOfCache) {
    for (const ggml_type type :
         {GGML_TYPE_F16, GGML_TYPE_Q8_0, GGML_TYPE_Q4_0, GGML_TYPE_BF16, GGML_TYPE_Q5_1, GGML_TYPE_IQ4_NL}) {
        SCOPED_TRACE(ggml_type_name(type));
        CachedAttention{.type = type, .tokens = 2}.expect_as_unfused();
    }
}

TEST_F(Cells, EachStreamFollowsItsOwnMask) {
    CachedAttention{.streams = 2}.expect_as_unfused();
    CachedAttention{.size = 40, .tokens = 70, .streams = 2, .soft_cap = 1.5F}.expect_as_unfused();
    CachedAttention{.tokens = 5, .streams = 3, .bias = ring_bias, .alibi = 8, .has_sinks = true}
        .expect_as_unfused();
    CachedAttention{.tokens = 3, .streams = 2, .bias = nullptr}.expect_as_unfused();
}

TEST_F(Cells, LatentValuesAreTheStartOfTheKeys) {
    CachedAttention{.type = GGML_TYPE_Q8_0, .size = 96, .latent_values = 64, .group = 100}
        .expect_as_unfused();
}

// One thread takes these nine tiles of each head whole, and four threads divide their chunks.
TEST_F(Cells, TheBitsDoNotDependOnTheThreads) {
    const CachedAttention attention{.tokens = 280, .bias = ring_bias};
    EXPECT_TRUE(kernels::same_bits(attention.on_share(1), attention.on_share(4)));
}

TEST_F(Cells, ATokenThatSeesNoCellGetsZeros) {
    const auto bias = [](int /*stream*/, int token, int cell) {
        return token == 1 && cell == 333 ? 0 : -INFINITY;
    };
    const CachedAttention attention{.tokens = 2, .bias = bias};
    const Numbers unfused =
        compute([&](Builder& builder) { return attention.build(builder, false); }, nullptr);
    Exact expected(unfused.begin(), unfused.end());
    std::fill_n(expected.begin(), expected.size() / 2, 0);
    kernels::expect_on_every_target(expected, 0, [&] { return attention.on_share(2); });
}

}  // namespace
}  // namespace reprise::executor
