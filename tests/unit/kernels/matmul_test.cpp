#include "kernels/matmul.h"

#include <ggml.h>

#include <algorithm>

#include "kernels/every_target.h"

namespace reprise::kernels {
namespace {

struct Type {
    WeightType ours;
    ggml_type theirs;
};

/// A panel, with its weights as ggml decodes them.
struct Matrix {
    Matrix(Type type, size_t column_count, const Numbers& values)
        : columns(column_count), weights(kPanelRows * columns), panel(panel_bytes(type.ours, columns)) {
        const size_t rows = values.size() / columns;
        std::vector<std::byte> stored(rows * row_bytes(type.ours, columns));
        ggml_quantize_chunk(type.theirs, values.data(), stored.data(), 0, static_cast<int64_t>(rows),
                            static_cast<int64_t>(columns), nullptr);
        if (type.theirs == GGML_TYPE_F32) {
            std::ranges::copy(values, weights.begin());
        } else {
            ggml_get_type_traits(type.theirs)
                ->to_float(stored.data(), weights.data(), static_cast<int64_t>(values.size()));
        }
        pack_panel(type.ours, columns, stored, panel);
    }

    [[nodiscard]] Exact times(const Numbers& input) const {
        Exact out(input.size() / columns * kPanelRows);
        for (size_t i = 0; i < out.size(); ++i) {
            for (size_t k = 0; k < columns; ++k)
                out[i] += double{weights[i % kPanelRows * columns + k]} * input[i / kPanelRows * columns + k];
        }
        return out;
    }

    size_t columns;
    Numbers weights;
    std::vector<std::byte> panel;
};

class Matmul : public testing::TestWithParam<Type> {
protected:
    /// Multiplies `step` tokens at a time.
    static Numbers multiply(const Matrix& matrix, const Numbers& input, size_t step) {
        Operand operand{
            .type = GetParam().ours, .columns = matrix.columns, .tokens = input.size() / matrix.columns};
        std::vector<std::byte> memory(operand.bytes());
        operand.data = memory.data();
        for (size_t token = 0; token < operand.tokens; ++token)
            fill_operand(operand, token, std::span(input).subspan(token * matrix.columns, matrix.columns));
        Numbers out(operand.tokens * kPanelRows);
        for (size_t token = 0; token < operand.tokens; token += step) {
            const auto tile = std::span(out).subspan(token * kPanelRows,
                                                     std::min(step, operand.tokens - token) * kPanelRows);
            if (step == 1) {
                multiply_panels({.first = matrix.panel.data(), .stride = 0, .count = 1}, operand, token,
                                tile);
            } else {
                multiply_panel(matrix.panel.data(), operand, token, tile);
            }
        }
        return out;
    }

    static std::vector<size_t> widths() {
        const size_t block = block_layout(GetParam().ours).columns;
        return block == 256 ? std::vector<size_t>{256, 768, 1280}
                            : std::vector<size_t>{block, 576, 1024 + 3 * block};
    }
};

// Whole numbers survive quantisation if every block has a 127 and no pair adds up to more. That leaves only
// float rounding.
TEST_P(Matmul, EqualsPlainLoopsInEveryBatch) {
    constexpr size_t kTokens = 66;
    for (const size_t columns : widths()) {
        const Matrix matrix(GetParam(), columns, random_numbers(29 * columns, 1, 0.01F));
        Numbers input = random_numbers(kTokens * columns, 2, 40);
        for (size_t i = 0; i < input.size(); ++i) {
            const float room = i % 2 == 0 ? 127 : 127 - std::abs(input[i - 1]);
            input[i] = i % 32 == 6 ? -127 : std::clamp(std::round(input[i]), -room, room);
        }
        expect_on_every_target(matrix.times(input), 2e-4, [&] {
            const Numbers whole = multiply(matrix, input, kTokens);
            // AMX takes 48 tokens or more, in tiles of up to 16.
            for (const size_t step : {1, 2, 3, 4, 5, 6, 7, 8, 47, 48, 49, 57, 64, 65})
                EXPECT_TRUE(same_bits(multiply(matrix, input, step), whole)) << step;
            return whole;
        });
    }
}

TEST_P(Matmul, GivesEachOfSeveralPanelsItsOwnResult) {
    constexpr size_t kColumns = 768;
    const Numbers input = random_numbers(kColumns, 1);
    std::vector<std::byte> panels;
    Numbers expected;
    for (unsigned panel = 0; panel < 5; ++panel) {
        const Matrix matrix(GetParam(), kColumns, random_numbers(kPanelRows * kColumns, panel));
        panels.append_range(matrix.panel);
        if (panel % 2 == 0) expected.append_range(multiply(matrix, input, 2));
    }
    Operand operand{.type = GetParam().ours, .columns = kColumns, .tokens = 1};
    std::vector<std::byte> memory(operand.bytes());
    operand.data = memory.data();
    fill_operand(operand, 0, input);
    Numbers out(expected.size());
    multiply_panels({.first = panels.data(), .stride = panels.size() / 5 * 2, .count = 3}, operand, 0, out);
    EXPECT_TRUE(same_bits(out, expected));
}

// Results have a spread of 1, and rounding activations to bytes adds a spread of about 0.007.
TEST_P(Matmul, LosesLittleToRoundingActivations) {
    const Matrix matrix(GetParam(), 1024, random_numbers(kPanelRows * 1024, 3, 1.0F / 32));
    const Numbers input = random_numbers(7 * 1024, 4);
    expect_on_every_target(matrix.times(input), 0.025, [&] { return multiply(matrix, input, 7); });
}

TEST_P(Matmul, NeverSaturatesOnTheLargestValues) {
    Numbers values(kPanelRows * 256, 1);
    for (size_t i = 0; i < values.size(); ++i) values[i] = (i % 16 == 0) == (i / 256 % 2 == 0) ? -1 : 1;
    const Matrix matrix(GetParam(), 256, values);
    // As a byte each is 63.5 and is rounded up, which makes the largest pairs that there can be.
    Numbers input(2 * 256, block_layout(GetParam().ours).columns > 1 ? 127.0F / 128 : 1);
    Numbers rounded(input.size(), 1);
    for (size_t i = 0; i < 256; ++i) {
        input[i] = -input[i];
        rounded[i] = -1;
    }
    for (const size_t step : {1, 2})
        expect_on_every_target(matrix.times(rounded), 1e-3, [&] { return multiply(matrix, input, step); });
}

TEST_P(Matmul, PassesANaNOnToItsTokenAlone) {
    const Matrix matrix(GetParam(), 256, random_numbers(kPanelRows * 256, 5));
    Numbers input = random_numbers(50 * 256, 6);
    input[300] = NAN;
    for (const std::string& target : available_targets()) {
        select_target(target);
        for (const size_t step : {2, 50}) {
            const Numbers out = multiply(matrix, input, step);
            for (size_t i = 0; i < out.size(); ++i)
                ASSERT_EQ(std::isnan(out[i]), i / kPanelRows == 1) << target;
        }
    }
}

TEST_P(Matmul, GivesBackTheRowsThatWerePacked) {
    const Matrix matrix(GetParam(), 512, random_numbers(kPanelRows * 512, 7));
    expect_on_every_target({std::from_range, matrix.weights}, 1e-6, [&] {
        Numbers rows(matrix.weights.size());
        for (size_t row = 0; row < kPanelRows; ++row)
            read_panel_row(GetParam().ours, matrix.panel.data(), row,
                           std::span(rows).subspan(row * 512, 512));
        return rows;
    });
}

TEST_P(Matmul, IsChosenByTheGgmlNameOfItsType) {
    EXPECT_EQ(weight_type_named(ggml_type_name(GetParam().theirs)), GetParam().ours);
    EXPECT_EQ(weight_type_named(ggml_type_name(GGML_TYPE_IQ2_XS)), std::nullopt);
}

INSTANTIATE_TEST_SUITE_P(
    , Matmul,
    testing::Values(Type{WeightType::f32, GGML_TYPE_F32}, Type{WeightType::f16, GGML_TYPE_F16},
                    Type{WeightType::bf16, GGML_TYPE_BF16}, Type{WeightType::q8_0, GGML_TYPE_Q8_0},
                    Type{WeightType::q4_0, GGML_TYPE_Q4_0}, Type{WeightType::q5_0, GGML_TYPE_Q5_0},
                    Type{WeightType::q4_k, GGML_TYPE_Q4_K}, Type{WeightType::q5_k, GGML_TYPE_Q5_K},
                    Type{WeightType::q6_k, GGML_TYPE_Q6_K}, Type{WeightType::q2_k, GGML_TYPE_Q2_K},
                    Type{WeightType::q3_k, GGML_TYPE_Q3_K}, Type{WeightType::iq4_nl, GGML_TYPE_IQ4_NL},
                    Type{WeightType::iq4_xs, GGML_TYPE_IQ4_XS}, Type{WeightType::mxfp4, GGML_TYPE_MXFP4}),
    [](const auto& test) { return ggml_type_name(test.param.theirs); });

TEST(DotRows, EqualsPlainLoopsAtEveryLength) {
    for (size_t columns = 1; columns < 70; ++columns) {
        const Matrix matrix({WeightType::f32, GGML_TYPE_F32}, columns, random_numbers(7 * columns, 8));
        const Numbers input = random_numbers(columns, 9);
        Exact expected = matrix.times(input);
        expected.resize(7);
        expect_on_every_target(expected, 1e-5, [&] {
            Numbers out(7);
            dot_rows(std::span(matrix.weights).first(7 * columns), input, out);
            return out;
        });
    }
}

}  // namespace
}  // namespace reprise::kernels
