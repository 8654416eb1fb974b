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

/// A panel, with its weights as the library decodes them.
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
            multiply_panel(matrix.panel.data(), operand, token,
                           std::span(out).subspan(token * kPanelRows,
                                                  std::min(step, operand.tokens - token) * kPanelRows));
        }
        return out;
    }

    static std::vector<size_t> widths() {
        const size_t block = block_layout(GetParam().ours).columns;
        return block == 256 ? std::vector<size_t>{256, 768, 1280}
                            : std::vector<size_t>{block, 576, 1024 + 3 * block};
    }
};

// Whole numbers with a 127 in every block survive quantisation, which leaves only float rounding.
TEST_P(Matmul, EqualsPlainLoopsInEveryBatch) {
    for (const size_t columns : widths()) {
        const Matrix matrix(GetParam(), columns, random_numbers(29 * columns, 1, 0.01F));
        Numbers input = random_numbers(15 * columns, 2, 40);
        for (size_t i = 0; i < input.size(); ++i)
            input[i] = i % 32 == 7 ? -127 : std::clamp(std::round(input[i]), -127.0F, 127.0F);
        expect_on_every_target(matrix.times(input), 2e-4, [&] {
            const Numbers whole = multiply(matrix, input, 15);
            for (size_t step = 1; step <= 8; ++step)
                EXPECT_TRUE(same_bits(multiply(matrix, input, step), whole)) << step;
            return whole;
        });
    }
}

// Results have a spread of 1, and rounding activations to bytes adds a spread of about 0.005.
TEST_P(Matmul, LosesLittleToRoundingActivations) {
    const Matrix matrix(GetParam(), 1024, random_numbers(kPanelRows * 1024, 3, 1.0F / 32));
    const Numbers input = random_numbers(7 * 1024, 4);
    expect_on_every_target(matrix.times(input), 0.025, [&] { return multiply(matrix, input, 7); });
}

TEST_P(Matmul, NeverSaturatesOnTheLargestValues) {
    Numbers values(kPanelRows * 256, 1);
    for (size_t i = 0; i < values.size(); ++i) values[i] = (i % 16 == 0) == (i / 256 % 2 == 0) ? -1 : 1;
    const Matrix matrix(GetParam(), 256, values);
    Numbers input(2 * 256, 1);
    std::fill_n(input.begin(), 256, -1);
    for (const size_t step : {1, 2})
        expect_on_every_target(matrix.times(input), 1e-3, [&] { return multiply(matrix, input, step); });
}

TEST_P(Matmul, PassesANaNOnToItsTokenAlone) {
    const Matrix matrix(GetParam(), 256, random_numbers(kPanelRows * 256, 5));
    Numbers input = random_numbers(2 * 256, 6);
    input[300] = NAN;
    for (const std::string& target : available_targets()) {
        select_target(target);
        const Numbers out = multiply(matrix, input, 2);
        for (size_t i = 0; i < out.size(); ++i) ASSERT_EQ(std::isnan(out[i]), i >= kPanelRows) << target;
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

INSTANTIATE_TEST_SUITE_P(
    , Matmul,
    testing::Values(Type{WeightType::f32, GGML_TYPE_F32}, Type{WeightType::f16, GGML_TYPE_F16},
                    Type{WeightType::bf16, GGML_TYPE_BF16}, Type{WeightType::q8_0, GGML_TYPE_Q8_0},
                    Type{WeightType::q4_0, GGML_TYPE_Q4_0}, Type{WeightType::q5_0, GGML_TYPE_Q5_0},
                    Type{WeightType::q4_k, GGML_TYPE_Q4_K}, Type{WeightType::q5_k, GGML_TYPE_Q5_K},
                    Type{WeightType::q6_k, GGML_TYPE_Q6_K}),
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
