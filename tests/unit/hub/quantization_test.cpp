#include "hub/convert/quantization.h"

#include "hub/support.h"

namespace reprise::hub {
namespace {

using Kind = MatrixRole::Kind;

TEST(Quantization, IsQ8UnlessNamed) {
    EXPECT_EQ(Quantization::named("").name, "Q8_0");
    EXPECT_EQ(Quantization::named("bf16").name, "BF16");
    EXPECT_THAT([] { Quantization::named("Q3_K_S"); }, fails_with("Q3_K_S: choose one of Q8_0, "));
}

TEST(Quantization, AMixGivesMoreBitsToTheOutputAndToHalfOfTheLayers) {
    const Quantization& mix = Quantization::named("Q4_K_M");
    EXPECT_EQ(mix.type_for({.kind = Kind::output}, 2048), GGML_TYPE_Q6_K);
    EXPECT_EQ(mix.type_for({.kind = Kind::ordinary, .layers = 16}, 2048), GGML_TYPE_Q4_K);
    for (const Kind kind : {Kind::attention_value, Kind::feed_forward_down}) {
        std::vector<uint32_t> favoured;
        for (uint32_t layer = 0; layer < 16; ++layer) {
            if (mix.type_for({kind, layer, 16}, 2048) == GGML_TYPE_Q6_K) favoured.push_back(layer);
        }
        EXPECT_THAT(favoured, testing::ElementsAre(0, 1, 4, 7, 10, 13, 14, 15));
        EXPECT_EQ(Quantization::named("Q4_0").type_for({kind, 0, 16}, 2048), GGML_TYPE_Q4_0);
    }
}

TEST(Quantization, RowsThatDoNotFillWholeBlocksGetSmallerBlocks) {
    EXPECT_EQ(Quantization::named("Q4_K_M").type_for({}, 576), GGML_TYPE_Q5_0);
    EXPECT_EQ(Quantization::named("Q5_K_M").type_for({}, 576), GGML_TYPE_Q5_1);
    EXPECT_EQ(Quantization::named("Q4_0").type_for({.kind = Kind::output}, 576), GGML_TYPE_Q8_0);
    EXPECT_EQ(Quantization::named("Q4_K_M").type_for({}, 48), GGML_TYPE_F16);
}

}  // namespace
}  // namespace reprise::hub
