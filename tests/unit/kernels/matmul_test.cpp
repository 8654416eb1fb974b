#include "kernels/matmul.h"

#include <ggml.h>

#include <algorithm>
#include <bit>
#include <numeric>

#include "kernels/codebook.h"
#include "kernels/every_target.h"

namespace reprise::kernels {
namespace {

struct Type {
    WeightType ours;
    ggml_type theirs;
};

/// Every type that this build of ggml stores matrices in. Q8_1 and Q8_K hold only activations.
std::vector<ggml_type> stored_types() {
    std::vector<ggml_type> types{GGML_TYPE_F32};
    for (int number = 0; number < GGML_TYPE_COUNT; ++number) {
        const auto type = static_cast<ggml_type>(number);
        if (ggml_get_type_traits(type)->to_float != nullptr) types.push_back(type);
    }
    return types;
}

std::vector<Type> tuned_types() {
    std::vector<Type> types;
    for (const ggml_type type : stored_types()) {
        if (const auto ours = weight_type_named(ggml_type_name(type))) types.push_back({*ours, type});
    }
    return types;
}

Numbers dequantize(ggml_type type, std::span<const std::byte> stored) {
    Numbers values(stored.size() / ggml_type_size(type) * static_cast<size_t>(ggml_blck_size(type)));
    if (type == GGML_TYPE_F32) {
        std::memcpy(values.data(), stored.data(), stored.size());
    } else {
        ggml_get_type_traits(type)->to_float(stored.data(), values.data(),
                                             static_cast<int64_t>(values.size()));
    }
    return values;
}

/// Blocks of random bits, for `count` weights. Each block's weights satisfy `is_wanted`.
template <class Condition>
std::vector<std::byte> random_blocks(Type type, size_t count, unsigned seed, const Condition& is_wanted) {
    std::mt19937 random(seed);
    std::vector<std::byte> stored;
    std::vector<std::byte> block(ggml_type_size(type.theirs));
    while (stored.size() < row_bytes(type.ours, count)) {
        std::ranges::generate(block, [&] { return static_cast<std::byte>(random()); });
        if (is_wanted(dequantize(type.theirs, block))) stored.append_range(block);
    }
    return stored;
}

double spread_of(const Numbers& values) {
    return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0) /
                     static_cast<double>(values.size()));
}

/// ggml takes many seconds to prepare its search of a codebook with groups of 8. So those types get random
/// blocks with the spread of `values`; test_weight_types.py has them from the quantiser.
std::vector<std::byte> quantize(Type type, size_t columns, const Numbers& values) {
    if (codebook_layout(type.ours).group == 8) {
        const auto is_alike = [spread = spread_of(values)](const Numbers& block) {
            return std::abs(spread_of(block) / spread - 0.8) < 0.3;
        };
        return random_blocks(type, values.size(), std::bit_cast<unsigned>(values.front()), is_alike);
    }
    const size_t rows = values.size() / columns;
    std::vector<std::byte> stored(rows * row_bytes(type.ours, columns));
    ggml_quantize_chunk(type.theirs, values.data(), stored.data(), 0, static_cast<int64_t>(rows),
                        static_cast<int64_t>(columns), nullptr);
    return shared_input(Hasher().value(type.ours).bytes(std::as_bytes(std::span(values))).finish(), stored);
}

/// A panel, with its weights as ggml decodes them.
struct Matrix {
    Matrix(Type type, size_t column_count, const Numbers& values)
        : Matrix(type, column_count, quantize(type, column_count, values)) {}

    Matrix(Type type, size_t column_count, const std::vector<std::byte>& stored)
        : columns(column_count),
          weights(dequantize(type.theirs, stored)),
          panel(panel_bytes(type.ours, columns)) {
        weights.resize(kPanelRows * columns);
        learn_codebook(type.ours, ggml_get_type_traits(type.theirs)->to_float);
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
                            : std::vector<size_t>{block, 576 / block * block, 1024 + 3 * block};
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

// Results have a spread of about 1, and rounding activations to bytes adds one of about 0.007.
TEST_P(Matmul, LosesLittleToRoundingActivations) {
    const Matrix matrix(GetParam(), 1024, random_numbers(kPanelRows * 1024, 3, 1.0F / 32));
    const Numbers input = random_numbers(7 * 1024, 4);
    const Exact expected = matrix.times(input);
    expect_on_every_target(expected, 5 * 0.007, [&] {
        const Numbers result = multiply(matrix, input, 7);
        double error = 0;
        double size = 0;
        for (size_t i = 0; i < result.size(); ++i) {
            error += std::pow(result[i] - expected[i], 2);
            size += std::pow(expected[i], 2);
        }
        EXPECT_LT(std::sqrt(error / size), 0.009);
        return result;
    });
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

// Random bits reach every entry of a codebook, and patterns that ggml's quantiser never writes.
TEST_P(Matmul, GivesBackTheRowsThatWerePackedWhateverTheirBits) {
    constexpr size_t kColumns = 8192;
    const auto is_usual = [](const Numbers& block) {
        return std::ranges::all_of(block, [](float value) {
            return value == 0 || (std::abs(value) > 1e-30F && std::abs(value) < 1e30F);
        });
    };
    const Matrix matrix(GetParam(), kColumns, random_blocks(GetParam(), kPanelRows * kColumns, 7, is_usual));
    expect_on_every_target({std::from_range, matrix.weights}, 0, [&] {
        Numbers rows(matrix.weights.size());
        for (size_t row = 0; row < kPanelRows; ++row)
            read_panel_row(GetParam().ours, matrix.panel.data(), row,
                           std::span(rows).subspan(row * kColumns, kColumns));
        return rows;
    });
}

INSTANTIATE_TEST_SUITE_P(, Matmul, testing::ValuesIn(tuned_types()),
                         [](const auto& test) { return ggml_type_name(test.param.theirs); });

TEST(WeightTypes, AllThatGgmlStoresHaveATunedKernel) {
    for (const ggml_type type : stored_types())
        EXPECT_NE(weight_type_named(ggml_type_name(type)), std::nullopt) << ggml_type_name(type);
    EXPECT_EQ(weight_type_named(ggml_type_name(GGML_TYPE_I32)), std::nullopt);
}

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
