// FLASH_ATTN_EXT over llama.cpp's own KV cache, for the CPU's share of a graph. Unlike dense attention, it
// reads the cells where they lie, as one token's attention to a long context could not pay for a copy.

#include "kernels/cell_attention.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "base/os/machine.h"
#include "executor/ops/alibi.h"
#include "executor/ops/mask_ranges.h"
#include "executor/workspace.h"
#include "kernels/rows.h"

namespace reprise::executor {
namespace {

std::optional<kernels::KvType> tuned_kv_type(ggml_type type) {
    if (type == GGML_TYPE_F16) return kernels::KvType::f16;
    if (type == GGML_TYPE_Q8_0) return kernels::KvType::q8_0;
    if (type == GGML_TYPE_Q4_0) return kernels::KvType::q4_0;
    return std::nullopt;
}

bool has_cell_rows(const Tensor& tensor) {
    return has_dense_rows(tensor) && ggml_get_type_traits(tensor.type)->to_float != nullptr;
}

kernels::CellRows cell_rows(const Tensor& tensor, size_t head, size_t stream) {
    return {.data = row_data(tensor, {.i2 = head, .i3 = stream}),
            .stride = tensor.nb[1],
            .size = extent(tensor, 0),
            .bytes = ggml_row_size(tensor.type, tensor.ne[0]),
            .type = tuned_kv_type(tensor.type),
            .to_float = ggml_get_type_traits(tensor.type)->to_float};
}

/// Queries are [element, token, head, stream], keys and values [element, cell, head, stream], and the node is
/// [element, head, token, stream]. Chunks lie on a fixed grid of cells and are merged in order, so the bits
/// do not depend on the threads.
class CellAttention {
public:
    CellAttention(const Tensor& node, Workspace& workspace)
        : node_(node),
          queries_(*node.src[0]),
          mask_(node.src[3]),
          workspace_(workspace),
          scale_(float_parameter(node, 0) * kernels::kQueryScale),
          soft_cap_(float_parameter(node, 2)),
          group_(extent(queries_, 2) / extent(*node.src[1], 2)),
          slopes_(alibi_slopes(float_parameter(node, 1), extent(queries_, 2))),
          value_form_(kv_head({}).value_form()) {}

    void operator()() {
        split_into_tiles();
        const size_t queries = tiles_.front().queries;  // No tile has more.
        const size_t tile_floats = queries * kernels::partial_size(value_form_);
        const size_t thread_floats = round_up(queries * extent(queries_, 0), 16) + 2 * tile_floats +
                                     kernels::cell_scratch_size(kv_head({}), queries);
        // With few tiles, the threads split the chunks instead.
        const size_t chunks = std::ranges::max(tiles_, {}, &Tile::end_chunk).end_chunk();
        const size_t all_floats = chunks * tiles_.size() * tile_floats;
        if (chunks > 1 && tiles_.size() < 8 * workspace_.threads.size() &&
            all_floats * sizeof(float) < 32 * kMiB) {
            run_by_chunk(ThreadScratch(workspace_, thread_floats, all_floats), chunks, tile_floats);
        } else {
            run_by_tile(ThreadScratch(workspace_, thread_floats));
        }
    }

private:
    static constexpr size_t kTileQueries = 96;

    /// Consecutive queries of one KV head, which has `group_` of them for each token.
    struct Tile {
        size_t stream = 0;
        size_t head = 0;
        size_t first_query = 0;
        size_t queries = 0;
        size_t begin = 0;  ///< The cells that any of them sees lie from here to before `end`.
        size_t end = 0;

        [[nodiscard]] size_t first_chunk() const { return begin / kernels::kChunkTokens; }
        [[nodiscard]] size_t end_chunk() const { return divide_up(end, kernels::kChunkTokens); }
    };

    /// A tile's queries, ready for the kernel in one thread's scratch memory.
    struct Prepared {
        const Tile& tile;
        kernels::CellHead head;
        std::span<float> vectors;
        std::span<float> partials;
        std::span<float> totals;
        std::span<float> scratch;
        std::array<kernels::CellQuery, kTileQueries> queries{};

        void attend(size_t chunk, std::span<float> out) const {
            const size_t first_page = tile.begin / kernels::kPageTokens;
            kernels::attend_cells(head,
                                  std::max(chunk * kernels::kChunkTokens, first_page * kernels::kPageTokens),
                                  std::min((chunk + 1) * kernels::kChunkTokens, tile.end),
                                  std::span(queries).first(tile.queries), vectors, scratch, out);
        }
    };

    void split_into_tiles() {
        const std::span<const MaskRange> all = read_mask_ranges(node_, workspace_);
        const size_t tokens = extent(queries_, 1);
        const size_t count = tokens * group_;
        const size_t size = divide_up(count, divide_up(count, kTileQueries));
        tiles_.clear();
        for (size_t stream = 0; stream < extent(queries_, 3); ++stream) {
            const std::span<const MaskRange> ranges = all.subspan(stream * tokens % all.size(), tokens);
            for (size_t head = 0; head < extent(queries_, 2) / group_; ++head) {
                for (size_t first = 0; first < count; first += size) {
                    const size_t end = std::min(first + size, count);
                    const MaskRange seen = hull(ranges.first(divide_up(end, group_)).subspan(first / group_));
                    tiles_.push_back({stream, head, first, end - first, seen.begin, seen.end});
                }
            }
        }
    }

    static MaskRange hull(std::span<const MaskRange> ranges) {
        return {.begin = std::ranges::min(ranges, {}, &MaskRange::begin).begin,
                .end = std::ranges::max(ranges, {}, &MaskRange::end).end};
    }

    [[nodiscard]] kernels::CellHead kv_head(const Tile& tile) const {
        return {.keys = cell_rows(*node_.src[1], tile.head, tile.stream),
                .values = cell_rows(*node_.src[2], tile.head, tile.stream),
                .soft_cap = soft_cap_};
    }

    /// The row of `queries_` that is query number `query` of the tile.
    [[nodiscard]] RowIndex locate(const Tile& tile, size_t query) const {
        query += tile.first_query;
        return {.i1 = query / group_, .i2 = tile.head * group_ + query % group_, .i3 = tile.stream};
    }

    [[nodiscard]] Prepared prepare(const Tile& tile, std::span<float> memory) const {
        const size_t key_size = extent(queries_, 0);
        const auto take = [&](size_t floats) {
            return std::exchange(memory, memory.subspan(round_up(floats, 16))).first(floats);
        };
        Prepared prepared{.tile = tile,
                          .head = kv_head(tile),
                          .vectors = take(tile.queries * key_size),
                          .partials = take(tile.queries * kernels::partial_size(value_form_)),
                          .totals = take(tile.queries * kernels::partial_size(value_form_)),
                          .scratch = memory};
        for (size_t i = 0; i < tile.queries; ++i) {
            const RowIndex at = locate(tile, i);
            kernels::scale(row(queries_, at), scale_, 0, prepared.vectors.subspan(i * key_size, key_size));
            if (mask_ == nullptr) continue;
            prepared.queries.at(i) = {
                .mask = half_row(*mask_, {.i1 = at.i1, .i3 = at.i3 % extent(*mask_, 3)}).data(),
                .slope = slopes_[at.i2] > 0 ? slopes_[at.i2] : 1};
        }
        return prepared;
    }

    /// Merges `partials(chunk)` of the tile's chunks in `totals`, and writes the results to the node.
    template <class Partials>
    void finish(const Tile& tile, std::span<float> totals, const Partials& partials) const {
        std::ranges::fill(totals, 0.0F);
        for (size_t chunk = tile.first_chunk(); chunk < tile.end_chunk(); ++chunk)
            kernels::merge_partials(value_form_, partials(chunk), totals);
        const size_t size = kernels::partial_size(value_form_);
        const Tensor* sinks = node_.src[4];
        for (size_t i = 0; i < tile.queries; ++i) {
            const RowIndex at = locate(tile, i);
            const std::span<const float> total = totals.subspan(i * size, size);
            const std::span<float> out = row(node_, {at.i2, at.i1, at.i3});
            if (kernels::is_over_no_tokens(value_form_, total)) {
                std::ranges::fill(out, 0.0F);
            } else {
                kernels::finish_attention(
                    value_form_, total,
                    sinks != nullptr ? std::optional(row(*sinks, {})[at.i2]) : std::nullopt, out);
            }
        }
    }

    void run_by_tile(const ThreadScratch& scratch) const {
        workspace_.threads.run(tiles_.size(), [&](size_t task, size_t thread) {
            const Prepared prepared = prepare(tiles_[task], scratch.of(thread));
            finish(prepared.tile, prepared.totals, [&](size_t chunk) {
                prepared.attend(chunk, prepared.partials);
                return prepared.partials;
            });
        });
    }

    /// Consecutive tasks take the heads of one chunk, which lie side by side in memory.
    void run_by_chunk(const ThreadScratch& scratch, size_t chunks, size_t tile_floats) const {
        const auto result = [&](size_t tile, size_t chunk) {
            return scratch.common().subspan((chunk * tiles_.size() + tile) * tile_floats,
                                            tiles_[tile].queries * kernels::partial_size(value_form_));
        };
        workspace_.threads.run(chunks * tiles_.size(), [&](size_t task, size_t thread) {
            const size_t chunk = task / tiles_.size();
            const Tile& tile = tiles_[task % tiles_.size()];
            if (chunk < tile.first_chunk() || chunk >= tile.end_chunk()) return;
            prepare(tile, scratch.of(thread)).attend(chunk, result(task % tiles_.size(), chunk));
        });
        workspace_.threads.run(tiles_.size(), [&](size_t tile, size_t thread) {
            finish(tiles_[tile], scratch.of(thread).first(result(tile, 0).size()),
                   [&](size_t chunk) { return result(tile, chunk); });
        });
    }

    const Tensor& node_;
    const Tensor& queries_;
    const Tensor* mask_;
    Workspace& workspace_;
    float scale_;
    float soft_cap_;
    size_t group_;  ///< Query heads for each KV head.
    std::vector<float> slopes_;
    kernels::BlockForm value_form_;
    std::vector<Tile> tiles_;
};

}  // namespace

Step plan_cell_attention(const Tensor& node, Workspace& workspace) {
    if (node.op != GGML_OP_FLASH_ATTN_EXT || !workspace.is_cpu_share) return {};
    const Tensor& queries = *node.src[0];
    const Tensor& keys = *node.src[1];
    const Tensor& values = *node.src[2];
    const Tensor* mask = node.src[3];
    if (!has_float_rows(node, queries) || !has_cell_rows(keys) || !has_cell_rows(values)) return {};
    if (keys.ne[2] != values.ne[2] || keys.ne[3] != queries.ne[3] || values.ne[3] != queries.ne[3]) return {};
    if (mask != nullptr && (!has_half_rows(*mask) || mask->ne[2] != 1 || mask->ne[0] != keys.ne[1]))
        return {};
    return CellAttention(node, workspace);
}

}  // namespace reprise::executor
