// Rotary position embedding, with frequency factors, YaRN, and positions in several dimensions.

#include <algorithm>
#include <array>
#include <cmath>

#include "executor/workspace.h"
#include "kernels/rows.h"

namespace reprise::executor {
namespace {

/// The layout of a ROPE node's op_params.
struct Parameters {
    int32_t unused_past;
    int32_t rotated;  ///< The rotated elements of a head.
    int32_t mode;
    int32_t unused_context;
    int32_t trained_context;
    float base;
    float position_scale;
    float yarn_mix;
    float magnitude;
    float yarn_fast;
    float yarn_slow;
    std::array<int32_t, 4> sections;  ///< M-RoPE: the pairs for each position dimension.
    int32_t unused;
};

/// The position dimension that rotates pair number `pair`.
int position_dimension(const Parameters& rope, int pair) {
    if ((rope.mode & GGML_ROPE_TYPE_MROPE) == 0) return 0;
    const auto& sections = rope.sections;
    int place = pair % (sections[0] + sections[1] + sections[2] + sections[3]);
    if (rope.mode == GGML_ROPE_TYPE_IMROPE) return place < 3 * sections.at(place % 3) ? place % 3 : 3;
    int dimension = 0;
    while (place >= sections.at(dimension)) place -= sections.at(dimension++);
    return dimension;
}

/// A vision encoder rotates the whole head, and its frequencies restart in each section.
bool is_vision_rope(const Parameters& rope) {
    return rope.mode == GGML_ROPE_TYPE_VISION;
}

int pair_count(const Parameters& rope) {
    return is_vision_rope(rope) ? rope.rotated : rope.rotated / 2;
}

/// The frequency index of pair number `pair`.
int frequency_index(const Parameters& rope, int pair) {
    if (!is_vision_rope(rope)) return pair;
    const auto& sections = rope.sections;
    int place = pair % (sections[0] + sections[1] + sections[2] + sections[3]);
    for (size_t dimension = 0; place >= sections.at(dimension); ++dimension) place -= sections.at(dimension);
    return place;
}

/// Returns the magnitude, and then for each pair its angle at position 1 and its position dimension.
/// These and the RoPE table are computed as doubles, so that all C libraries round them to the same floats.
std::vector<float> rope_frequencies(const Parameters& rope, std::span<const float> factors) {
    const bool is_yarn = rope.yarn_mix != 0;
    std::array<float, 2> ramp{};
    if (is_yarn)
        ggml_rope_yarn_corr_dims(rope.rotated, rope.trained_context, rope.base, rope.yarn_fast,
                                 rope.yarn_slow, ramp.data());
    const double scale = rope.position_scale;
    std::vector<float> frequencies{
        static_cast<float>(rope.magnitude * (is_yarn ? 1 - 0.1 * std::log(scale) : 1))};
    for (int pair = 0; pair < pair_count(rope); ++pair) {
        const double along =
            std::clamp((pair - double{ramp[0]}) / std::max(0.001, double{ramp[1]} - ramp[0]), 0.0, 1.0);
        const double unscaled = rope.yarn_mix * (1 - along);
        const double angle = std::pow(double{rope.base}, -2.0 * frequency_index(rope, pair) / rope.rotated) /
                             (factors.empty() ? 1 : factors[pair]);
        frequencies.push_back(static_cast<float>(angle * (unscaled + (1 - unscaled) * scale)));
        frequencies.push_back(static_cast<float>(position_dimension(rope, pair)));
    }
    return frequencies;
}

void fill_rope_table(const Tensor& positions, size_t tokens, RopeTable& table, ThreadPool& threads) {
    const size_t pairs = table.frequencies.size() / 2;
    table.values.resize(tokens * 2 * pairs);
    threads.run(tokens, [&](size_t token, size_t /*thread*/) {
        for (size_t pair = 0; pair < pairs; ++pair) {
            const auto dimension = static_cast<size_t>(table.frequencies[2 + 2 * pair]);
            const double angle = static_cast<double>(index_at(positions, dimension * tokens + token, {})) *
                                 table.frequencies[1 + 2 * pair];
            table.values[token * 2 * pairs + pair] =
                static_cast<float>(std::cos(angle) * table.frequencies[0]);
            table.values[token * 2 * pairs + pairs + pair] =
                static_cast<float>(std::sin(angle) * table.frequencies[0]);
        }
    });
    table.positions = &positions;
}

std::span<const float> factors_of(const Tensor& node, const Workspace& workspace) {
    if (node.src[2] == nullptr) return {};
    const bool is_long_rope = workspace.conventions.is_long_rope_factors(*node.src[2]);
    return is_long_rope && !workspace.rope_factors.empty() ? std::span<const float>(workspace.rope_factors)
                                                           : row(*node.src[2], {});
}

}  // namespace

Step plan_rope(const Tensor& node, Workspace& workspace) {
    if (node.op != GGML_OP_ROPE || !has_float_rows(node, *node.src[0])) return {};
    const auto rope = std::bit_cast<Parameters>(node.op_params);
    std::vector<float> frequencies = rope_frequencies(rope, factors_of(node, workspace));
    const auto index =
        static_cast<size_t>(std::ranges::find(workspace.rope_tables, frequencies, &RopeTable::frequencies) -
                            workspace.rope_tables.begin());
    if (index == workspace.rope_tables.size())
        workspace.rope_tables.push_back({.frequencies = std::move(frequencies)});

    const auto pairing =
        rope.mode == GGML_ROPE_TYPE_NORMAL ? kernels::Pairing::adjacent : kernels::Pairing::halves;
    return [&node, &workspace, index, pairing, width = 2 * static_cast<size_t>(pair_count(rope))] {
        RopeTable& table = workspace.rope_tables[index];
        if (table.positions != node.src[1])
            fill_rope_table(*node.src[1], extent(node, 2), table, workspace.threads);
        for_each_row(workspace.threads, node, [&](RowIndex at) {
            kernels::rotate(pairing, row(*node.src[0], at),
                            std::span(table.values).subspan(at.i2 * width, width), row(node, at));
        });
    };
}

}  // namespace reprise::executor
