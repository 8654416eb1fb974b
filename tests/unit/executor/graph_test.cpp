// The executor on graphs without pages, against llama.cpp's own kernels.

#include <ggml-backend.h>
#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <functional>
#include <numeric>

#include "executor/executor.h"
#include "executor/graphs.h"
#include "kernels/every_target.h"

namespace reprise::executor {
namespace {

/// `left` are the operations that llama.cpp may round as it likes.
Numbers on_executor(const Recipe& recipe, const std::set<std::string>& left = {}) {
    Executor executor(2);
    Numbers numbers;
    executor.run([&] { numbers = compute(recipe, &executor); });
    EXPECT_EQ(executor.inexact_operations(), left);
    return numbers;
}

void expect_as_llama_cpp(const Recipe& recipe, double tolerance, const std::set<std::string>& left = {}) {
    const Numbers expected = compute(recipe, nullptr);
    kernels::expect_on_every_target(Exact(expected.begin(), expected.end()), tolerance,
                                    [&] { return on_executor(recipe, left); });
}

class Graph : public testing::Test {
protected:
    static void SetUpTestSuite() { ggml_backend_load_all(); }
};

struct Attention {
    int64_t tokens = 150;
    int64_t size = 40;
    int64_t stacks = 1;
    std::function<float(int query, int key)> bias;
    float alibi = 0;
    float soft_cap = 0;
    bool has_sinks = false;

    ggml_tensor* mask(Builder& builder) const {
        if (!bias) return nullptr;
        Numbers biases;
        for (int query = 0; query < tokens; ++query) {
            for (int key = 0; key < tokens; ++key) biases.push_back(bias(query, key));
        }
        return builder.halves(builder.given(GGML_TYPE_F32, {tokens, tokens}, biases));
    }

    /// llama.cpp's fused kernel sums in F16, so the reference is the same attention as separate ops.
    ggml_tensor* build(Builder& builder, bool is_fused) const {
        ggml_context* context = builder.context();
        const auto heads = [&](int64_t count) {
            return ggml_permute(context, builder.random({size, count, tokens, stacks}), 0, 2, 1, 3);
        };
        ggml_tensor* queries = heads(6);
        ggml_tensor* keys = builder.halves(heads(3));
        ggml_tensor* values = builder.halves(heads(3));
        ggml_tensor* sinks = has_sinks ? builder.random({6}) : nullptr;
        if (is_fused) {
            ggml_tensor* node =
                ggml_flash_attn_ext(context, queries, keys, values, mask(builder), 0.2F, alibi, soft_cap);
            ggml_flash_attn_ext_add_sinks(node, sinks);
            return node;
        }
        ggml_tensor* scores = ggml_scale(
            context, ggml_mul_mat(context, ggml_cast(context, keys, GGML_TYPE_F32), queries), 0.2F);
        if (soft_cap != 0)
            scores =
                ggml_scale(context, ggml_tanh(context, ggml_scale(context, scores, 1 / soft_cap)), soft_cap);
        scores = ggml_soft_max_ext(context, scores, mask(builder), 1, alibi);
        ggml_soft_max_add_sinks(scores, sinks);
        values = ggml_cont(context, ggml_transpose(context, ggml_cast(context, values, GGML_TYPE_F32)));
        return ggml_cont(context, ggml_permute(context, ggml_mul_mat(context, values, scores), 0, 2, 1, 3));
    }

    void expect_as_unfused() const {
        const Numbers expected = compute([&](Builder& builder) { return build(builder, false); }, nullptr);
        kernels::expect_on_every_target(Exact(expected.begin(), expected.end()), 2e-5, [&] {
            return on_executor([&](Builder& builder) { return build(builder, true); });
        });
    }
};

float hidden_unless(bool is_seen, float bias = 0) {
    return is_seen ? bias : -INFINITY;
}

TEST_F(Graph, AttentionFollowsAnyMaskOrNone) {
    Attention{}.expect_as_unfused();
    Attention{.size = 20, .stacks = 2, .soft_cap = 1.5F, .has_sinks = true}.expect_as_unfused();
    Attention{.bias = [](int q, int k) { return hidden_unless(k <= q); }}.expect_as_unfused();
    Attention{.bias = [](int q, int k) { return hidden_unless(q / 37 == k / 37); }}.expect_as_unfused();
    Attention{.bias = [](int q, int k) { return hidden_unless(q % 3 == k % 3); }}.expect_as_unfused();
    const auto near = [](int q, int k) {
        return hidden_unless(std::abs(q - k) < 30, static_cast<float>(-std::abs(q - k)));
    };
    Attention{.bias = near, .alibi = 8}.expect_as_unfused();
}

TEST_F(Graph, AttentionAndMeanPoolingAreBatchInvariant) {
    constexpr int kSize = 24;
    constexpr int kLength = 70;
    const auto after = [](int before) {
        return on_executor([before](Builder& builder) {
            const int tokens = before + kLength;
            Numbers states(before * kSize, NAN);
            states.append_range(kernels::random_numbers(kLength * kSize, 1));
            Numbers shares(before, 0);
            shares.resize(tokens, 1.0F / kLength);
            const Attention form{.tokens = tokens, .bias = [=](int q, int k) {
                                     return hidden_unless((q < before) == (k < before));
                                 }};

            ggml_context* context = builder.context();
            ggml_tensor* in = builder.given(GGML_TYPE_F32, {kSize, tokens}, states);
            ggml_tensor* out = ggml_flash_attn_ext(context, in, builder.halves(in), builder.halves(in),
                                                   form.mask(builder), 0.1F, 0, 0);
            out = ggml_cont(context, ggml_transpose(context, ggml_reshape_2d(context, out, kSize, tokens)));
            return ggml_mul_mat(context, out, builder.given(GGML_TYPE_F32, {tokens}, shares));
        });
    };
    const Numbers alone = after(0);
    EXPECT_TRUE(std::isnormal(alone[0]));
    for (const int before : {1, 13, 64, 101}) EXPECT_TRUE(kernels::same_bits(after(before), alone)) << before;
}

TEST_F(Graph, SoftmaxTakesMasksSlopesAndSinks) {
    const Attention form{
        .tokens = 37, .bias = [](int q, int k) { return hidden_unless(k <= q, static_cast<float>(k - q)); }};
    expect_as_llama_cpp(
        [](Builder& builder) { return ggml_soft_max(builder.context(), builder.random({70, 3})); }, 1e-6);
    expect_as_llama_cpp(
        [&](Builder& builder) {
            ggml_tensor* scores = builder.random({37, 37, 6, 2});
            ggml_tensor* node = ggml_soft_max_ext(builder.context(), scores, form.mask(builder), 0.7F, 8);
            ggml_soft_max_add_sinks(node, builder.random({6}));
            return node;
        },
        1e-6);
}

TEST_F(Graph, SumsAndActivationsAreOurOwn) {
    const auto xielu = [](ggml_context* context, ggml_tensor* x) {
        return ggml_xielu(context, x, 0.8F, 0.6F, 0.5F, -1e-6F);
    };
    for (const auto op : {ggml_sum_rows, ggml_mean, ggml_sqr, ggml_neg, ggml_softplus, +xielu})
        expect_as_llama_cpp(
            [op](Builder& builder) { return op(builder.context(), builder.random({37, 3, 2})); }, 1e-5);
}

TEST_F(Graph, AnActivationThatIsLeftToLlamaCppIsNotExact) {
    expect_as_llama_cpp([](Builder& builder) { return ggml_elu(builder.context(), builder.random({37})); }, 0,
                        {"ELU"});
}

TEST_F(Graph, RwkvAdvancesEachSequenceFromItsOwnState) {
    static constexpr int64_t kSize = 64;
    static constexpr int64_t kHeads = 3;
    for (const ggml_op op : {GGML_OP_RWKV_WKV6, GGML_OP_GATED_LINEAR_ATTN, GGML_OP_RWKV_WKV7}) {
        SCOPED_TRACE(ggml_op_name(op));
        expect_as_llama_cpp(
            [op](Builder& builder) {
                ggml_context* context = builder.context();
                std::vector<ggml_tensor*> in(op == GGML_OP_RWKV_WKV7 ? 6 : 4);
                for (ggml_tensor*& input : in)
                    input = ggml_scale(context, builder.random({kSize, kHeads, 10}), 0.25F);
                ggml_tensor* states = builder.random({kSize * kSize * kHeads, 2});
                if (op == GGML_OP_RWKV_WKV6)
                    return ggml_rwkv_wkv6(context, in[0], in[1], in[2], builder.random({kSize, kHeads}),
                                          in[3], states);
                if (op == GGML_OP_GATED_LINEAR_ATTN)
                    return ggml_gated_linear_attn(context, in[0], in[1], in[2], in[3], states, 0.3F);
                return ggml_rwkv_wkv7(context, in[0], in[1], in[2], in[3], in[4], in[5], states);
            },
            2e-5);
    }
}

TEST_F(Graph, MayBeginWithAnOpThatLlamaCppComputes) {
    expect_as_llama_cpp(
        [](Builder& builder) {
            ggml_context* context = builder.context();
            ggml_tensor* kernel = builder.given(GGML_TYPE_F16, {4, 4, 3, 5}, [] {
                std::vector<ggml_fp16_t> halves;
                for (const float number : kernels::random_numbers(240, 7, 0.2F))
                    halves.push_back(ggml_fp32_to_fp16(number));
                return halves;
            }());
            ggml_tensor* patches =
                ggml_conv_2d(context, kernel, builder.random({28, 12, 3}), 4, 4, 0, 0, 1, 1);
            return ggml_gelu_erf(context, ggml_norm(context, patches, 1e-5F));
        },
        1e-4, {"IM2COL"});
}

TEST_F(Graph, AppliesVisionRopeByPatchPosition) {
    expect_as_llama_cpp(
        [](Builder& builder) {
            ggml_context* context = builder.context();
            std::vector<int32_t> places(20);
            std::ranges::iota(places, 0);
            std::array sections{4, 4, 4, 4};
            ggml_tensor* heads = builder.random({16, 2, 5});
            heads = ggml_rope_multi(context, heads, builder.given(GGML_TYPE_I32, {20}, places), nullptr, 8,
                                    sections.data(), GGML_ROPE_TYPE_VISION, 32768, 10000, 1, 0, 1, 32, 1);
            // Some encoders rotate twice in the same way, by rows and then by columns.
            for (const auto& order : {std::vector{0, 0, 1, 1, 2}, std::vector{0, 1, 0, 1, 0}})
                heads = ggml_rope(context, heads, builder.given(GGML_TYPE_I32, {5}, order), 16, 0);
            return heads;
        },
        1e-4);
}

}  // namespace
}  // namespace reprise::executor
