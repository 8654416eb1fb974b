// FLASH_ATTN_EXT over keys and values that lie in llama.cpp's tensors, and not in our pages.

#include "kernels/dense_attention.h"

#include <algorithm>
#include <array>

#include "executor/ops/alibi.h"
#include "executor/ops/mask_ranges.h"
#include "executor/workspace.h"

namespace reprise::executor {
namespace {

using kernels::kPageTokens;

constexpr size_t kTileRows = 48;

/// Queries, keys and values are [element, token, head, stack], and the node is [element, head, token, stack].
class DenseAttention {
public:
    DenseAttention(const Tensor& node, Workspace& workspace)
        : node_(node),
          queries_(*node.src[0]),
          keys_(*node.src[1]),
          values_(*node.src[2]),
          mask_(node.src[3]),
          workspace_(workspace),
          slopes_(alibi_slopes(float_parameter(node, 1), extent(queries_, 2))) {}

    void operator()() const {
        const std::span<const MaskRange> mask_ranges = read_mask_ranges(node_, workspace_);
        const std::vector<Tile> tiles = split_into_tiles(mask_ranges);
        const kernels::DenseHead form{.tokens = std::ranges::max(mask_ranges, {}, &MaskRange::end).end,
                                      .key_size = extent(keys_, 0),
                                      .value_size = extent(values_, 0),
                                      .soft_cap = float_parameter(node_, 2)};
        const size_t kv_heads = extent(keys_, 2);
        const size_t heads = extent(queries_, 2);
        const size_t pages = divide_up(form.tokens, kPageTokens);
        const ThreadScratch scratch(workspace_, kernels::dense_scratch_size(form, kTileRows),
                                    kv_heads * form.size());
        const auto kv_head = [&](size_t index) {
            kernels::DenseHead head = form;
            head.data = scratch.common().data() + index * form.size();
            return head;
        };
        for (size_t stack = 0; stack < extent(queries_, 3); ++stack) {
            workspace_.threads.run(kv_heads * pages, [&](size_t task, size_t /*thread*/) {
                const RowIndex at{.i2 = task / pages, .i3 = stack};
                kernels::fill_dense_head(kv_head(at.i2), task % pages, rows_from(keys_, at),
                                         rows_from(values_, at));
            });
            workspace_.threads.run(heads * tiles.size(), [&](size_t task, size_t thread) {
                const Tile& tile = tiles[task % tiles.size()];
                const RowIndex at{.i1 = tile.first, .i2 = task / tiles.size(), .i3 = stack};
                attend(kv_head(at.i2 / (heads / kv_heads)), at, mask_ranges.subspan(tile.first, tile.rows),
                       scratch.of(thread));
            });
        }
    }

private:
    struct Tile {
        size_t first;
        size_t rows;
    };

    static kernels::HalfRows rows_from(const Tensor& tensor, RowIndex at) {
        return {.data = half_row(tensor, at).data(), .stride = tensor.nb[1] / sizeof(uint16_t)};
    }

    /// A tile never spans two sequences, so that no work is spent between them and no NaN crosses over.
    static std::vector<Tile> split_into_tiles(std::span<const MaskRange> mask_ranges) {
        std::vector<Tile> tiles;
        for (size_t i = 0; i < mask_ranges.size(); ++i) {
            const bool joins = i > 0 && tiles.back().rows < kTileRows &&
                               mask_ranges[i].begin < mask_ranges[i - 1].end &&
                               mask_ranges[i - 1].begin < mask_ranges[i].end;
            if (!joins) tiles.push_back({.first = i, .rows = 0});
            ++tiles.back().rows;
        }
        return tiles;
    }

    /// Computes one query for each of `mask_ranges`, starting at `at`.
    void attend(const kernels::DenseHead& head, RowIndex at, std::span<const MaskRange> mask_ranges,
                std::span<float> scratch) const {
        const Tensor* sinks = node_.src[4];
        std::array<kernels::DenseQuery, kTileRows> queries;
        for (size_t i = 0; i < mask_ranges.size(); ++i, ++at.i1) {
            queries.at(i) = {
                .begin = mask_ranges[i].begin,
                .end = mask_ranges[i].end,
                .mask = mask_ranges[i].has_biases ? half_row(*mask_, {.i1 = at.i1}).data() : nullptr,
                .slope = slopes_[at.i2] > 0 ? slopes_[at.i2] : 1,
                .sink = sinks != nullptr ? std::optional(row(*sinks, {})[at.i2]) : std::nullopt,
                .vector = row(queries_, at),
                .out = row(node_, {at.i2, at.i1, at.i3})};
        }
        kernels::attend_densely(head, float_parameter(node_, 0), std::span(queries).first(mask_ranges.size()),
                                scratch);
    }

    const Tensor& node_;
    const Tensor& queries_;
    const Tensor& keys_;
    const Tensor& values_;
    const Tensor* mask_;
    Workspace& workspace_;
    std::vector<float> slopes_;
};

}  // namespace

Step plan_dense_attention(const Tensor& node, Workspace& workspace) {
    if (node.op != GGML_OP_FLASH_ATTN_EXT) return {};
    const Tensor& queries = *node.src[0];
    const Tensor& keys = *node.src[1];
    const Tensor& values = *node.src[2];
    const Tensor* mask = node.src[3];
    if (!has_float_rows(node, queries) || !has_half_rows(keys) || !has_half_rows(values)) return {};
    if (keys.ne[2] != values.ne[2] || keys.ne[3] != queries.ne[3]) return {};
    if (mask != nullptr && (!has_half_rows(*mask) || !ggml_is_matrix(mask))) return {};
    return DenseAttention(node, workspace);
}

}  // namespace reprise::executor
