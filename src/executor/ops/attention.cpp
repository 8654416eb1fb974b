// Paged attention: SET_ROWS into the KV cache and FLASH_ATTN_EXT, both redirected to our pages.

#include "kernels/attention.h"

#include <algorithm>
#include <atomic>

#include "base/os/machine.h"
#include "executor/ops/alibi.h"
#include "executor/workspace.h"
#include "kernels/rows.h"

namespace reprise::executor {
namespace {

using kernels::kChunkTokens;
using kernels::kPageTokens;

/// A task is one head's tokens in one page, so that no two threads write to one cache line.
void write_cache(const Tensor& rows, const CacheLocation& location, Workspace& workspace) {
    for (size_t index = 0; index < workspace.segments.size(); ++index) {
        const Segment& segment = workspace.segments[index];
        const size_t end = segment.first_token + segment.rows;
        const size_t first_page = segment.first_token / kPageTokens;
        const size_t tasks = (divide_up(end, kPageTokens) - first_page) * location.heads;
        std::atomic<bool> is_finite = true;
        const auto write = [&](size_t task, size_t /*thread*/) {
            const size_t page = first_page + task / location.heads;
            const size_t head = task % location.heads;
            std::byte* block = segment.pages(location.kind)[page] + location.head_offset(head);
            for (size_t token = std::max(segment.first_token, page * kPageTokens);
                 token < std::min(end, (page + 1) * kPageTokens); ++token) {
                const auto values = row(rows, {.i1 = segment.first_row + token - segment.first_token})
                                        .subspan(head * location.form.size, location.form.size);
                if (!kernels::write_cell(location.form, values, block, token % kPageTokens))
                    is_finite = false;
            }
        };
        if (segment.rows > 1) {
            workspace.threads.run(tasks, write);
        } else {
            for (size_t task = 0; task < tasks; ++task) write(task, 0);
        }
        if (!is_finite) workspace.non_finite_segments.push_back(index);
    }
}

/// Queries are [element, row, head], and the node is [element, head, row].
class Attention {
public:
    Attention(const Tensor& node, Workspace& workspace)
        : node_(node),
          queries_(*node.src[0]),
          workspace_(workspace),
          keys_(workspace.kv.locations.at(&storage_of(*node.src[1]))),
          values_(workspace.kv.locations.at(&storage_of(*node.src[2]))),
          value_form_{
              .side = kernels::BlockForm::Side::value, .type = values_.form.type, .size = extent(node, 0)},
          scale_(float_parameter(node, 0) * kernels::kQueryScale),
          soft_cap_(float_parameter(node, 2)),
          group_(extent(queries_, 2) / keys_.heads),
          slopes_(alibi_slopes(float_parameter(node, 1), extent(queries_, 2))) {}

    void operator()() {
        choose_tiles();
        const size_t max_queries = std::ranges::max(tiles_, {}, &Tile::queries).queries;
        const size_t partial_size = kernels::partial_size(value_form_);
        const size_t thread_floats = round_up(max_queries * keys_.form.size, 16) +
                                     2 * max_queries * partial_size +
                                     kernels::attention_scratch_size(kv_head(tiles_.front()), max_queries);
        // With few tiles, the threads split the KV chunks instead, and the partial results are merged
        // afterwards.
        const size_t threads = workspace_.threads.size();
        const size_t chunks = chunk_count();
        const size_t chunk_floats = chunks * max_queries * partial_size;
        if (threads > 1 && tiles_.size() < 8 * threads && chunks > tiles_.size() &&
            chunk_floats * sizeof(float) < 32 * kMiB) {
            run_by_chunk(ThreadScratch(workspace_, thread_floats, chunk_floats), chunks,
                         max_queries * partial_size);
        } else {
            run_by_tile(ThreadScratch(workspace_, thread_floats));
        }
    }

private:
    /// Consecutive queries of one KV head, which has `group_` of them in each row of a segment.
    struct Tile {
        const Segment* segment;
        size_t head;
        size_t first_query;
        size_t queries;
        size_t first_chunk;
        size_t chunks;
        size_t first_task;  ///< The total number of chunks in the earlier tiles.
    };

    /// A tile's queries, ready for the kernel in one thread's scratch memory.
    struct Prepared {
        kernels::Head head;
        std::span<const kernels::Query> queries;
        std::span<float> vectors;
        std::span<float> partials;
        std::span<float> totals;
        std::span<float> scratch;

        void attend(size_t chunk, std::span<float> out) const {
            kernels::attend_chunk(head, chunk, queries, vectors, scratch, out);
        }
    };

    [[nodiscard]] size_t first_visible(size_t token) const {
        const kv::KvSpec& spec = workspace_.kv.spec;
        if (keys_.kind == AttentionKind::all) return 0;
        return keys_.kind == AttentionKind::sliding ? spec.window_start(token)
                                                    : token - token % spec.window_tokens;
    }

    [[nodiscard]] size_t chunk_count() const { return tiles_.back().first_task + tiles_.back().chunks; }

    /// Chooses the largest tiles that still give every thread work, as large tiles read the KV less often.
    void choose_tiles() {
        for (const size_t queries : {96, 48, 24, 12}) {
            // Whole rows, or else equal parts of one: a latent serves up to 128 heads.
            split_into_tiles(group_ <= queries ? queries / group_ * group_
                                               : divide_up(group_, divide_up(group_, queries)));
            if (chunk_count() >= 2 * workspace_.threads.size()) return;
        }
    }

    void split_into_tiles(size_t tile_queries) {
        tiles_.clear();
        size_t tasks = 0;
        for (const Segment& segment : workspace_.segments) {
            for (size_t head = 0; head < keys_.heads; ++head) {
                for (size_t first = 0; first < segment.rows * group_; first += tile_queries) {
                    const size_t count = std::min(tile_queries, segment.rows * group_ - first);
                    const size_t first_chunk =
                        first_visible(segment.first_token + first / group_) / kChunkTokens;
                    const size_t chunks =
                        segment.last_visible((first + count - 1) / group_) / kChunkTokens + 1 - first_chunk;
                    tiles_.push_back({&segment, head, first, count, first_chunk, chunks, tasks});
                    tasks += chunks;
                }
            }
        }
    }

    [[nodiscard]] kernels::Head kv_head(const Tile& tile) const {
        return {.key = keys_.form,
                .value = value_form_,
                .key_offset = keys_.head_offset(tile.head),
                .value_offset = values_.head_offset(tile.head),
                .pages = tile.segment->pages(keys_.kind),
                .soft_cap = soft_cap_,
                .is_latent = &values_ == &keys_};
    }

    [[nodiscard]] Prepared prepare(const Tile& tile, std::span<float> memory) const {
        thread_local std::vector<kernels::Query> queries;
        queries.clear();
        const size_t count = tile.queries;
        const auto take = [&](size_t floats) {
            return std::exchange(memory, memory.subspan(round_up(floats, 16))).first(floats);
        };
        Prepared prepared{.head = kv_head(tile),
                          .vectors = take(count * keys_.form.size),
                          .partials = take(count * kernels::partial_size(value_form_)),
                          .totals = take(count * kernels::partial_size(value_form_)),
                          .scratch = memory};
        for_each_query(tile, [&](size_t query, size_t in_segment, size_t head) {
            const size_t token = tile.segment->first_token + in_segment;
            queries.push_back({.first = first_visible(token),
                               .last = tile.segment->last_visible(in_segment),
                               .slope = slopes_[head]});
            kernels::scale(row(queries_, {tile.segment->first_row + in_segment, head}), scale_, 0,
                           prepared.vectors.subspan(query * keys_.form.size, keys_.form.size));
        });
        prepared.queries = queries;
        return prepared;
    }

    /// Calls `body(query of the tile, row of the segment, query head)`.
    template <class Body>
    void for_each_query(const Tile& tile, const Body& body) const {
        for (size_t i = 0, query = tile.first_query; i < tile.queries; ++i, ++query)
            body(i, query / group_, tile.head * group_ + query % group_);
    }

    void finish(const Tile& tile, std::span<const float> totals) const {
        const size_t size = kernels::partial_size(value_form_);
        const Tensor* sinks = node_.src[4];
        for_each_query(tile, [&](size_t query, size_t in_segment, size_t head) {
            kernels::finish_attention(value_form_, totals.subspan(query * size, size),
                                      sinks != nullptr ? std::optional(row(*sinks, {})[head]) : std::nullopt,
                                      row(node_, {head, tile.segment->first_row + in_segment}));
        });
    }

    void run_by_tile(const ThreadScratch& scratch) const {
        workspace_.threads.run(tiles_.size(), [&](size_t task, size_t thread) {
            const Tile& tile = tiles_[task];
            const Prepared prepared = prepare(tile, scratch.of(thread));
            prepared.attend(tile.first_chunk, prepared.totals);
            for (size_t i = 1; i < tile.chunks; ++i) {
                prepared.attend(tile.first_chunk + i, prepared.partials);
                kernels::merge_partials(value_form_, prepared.partials, prepared.totals);
            }
            finish(tile, prepared.totals);
        });
    }

    void run_by_chunk(const ThreadScratch& scratch, size_t tasks, size_t task_floats) const {
        const auto result = [&](const Tile& tile, size_t task) {
            return scratch.common().subspan(task * task_floats,
                                            tile.queries * kernels::partial_size(value_form_));
        };
        workspace_.threads.run(tasks, [&](size_t task, size_t thread) {
            const Tile& tile = *std::prev(std::ranges::upper_bound(tiles_, task, {}, &Tile::first_task));
            prepare(tile, scratch.of(thread))
                .attend(tile.first_chunk + task - tile.first_task, result(tile, task));
        });
        workspace_.threads.run(tiles_.size(), [&](size_t task, size_t /*thread*/) {
            const Tile& tile = tiles_[task];
            const std::span<float> totals = result(tile, tile.first_task);
            for (size_t i = 1; i < tile.chunks; ++i)
                kernels::merge_partials(value_form_, result(tile, tile.first_task + i), totals);
            finish(tile, totals);
        });
    }

    const Tensor& node_;
    const Tensor& queries_;
    Workspace& workspace_;
    const CacheLocation& keys_;
    const CacheLocation& values_;  ///< The same as `keys_` in latent attention.
    kernels::BlockForm value_form_;
    float scale_;
    float soft_cap_;
    size_t group_;  ///< Query heads for each KV head.
    std::vector<float> slopes_;
    std::vector<Tile> tiles_;
};

}  // namespace

// GraphProbe has checked that these nodes have the forms expected here.
Step plan_attention(const Tensor& node, Workspace& workspace) {
    if (workspace.kv.locations.empty()) return {};
    if (node.op == GGML_OP_FLASH_ATTN_EXT) return Attention(node, workspace);
    if (node.op != GGML_OP_SET_ROWS || !workspace.conventions.is_kv_cache(node)) return {};
    return [&, &location = workspace.kv.locations.at(&storage_of(node))] {
        write_cache(*node.src[0], location, workspace);
    };
}

}  // namespace reprise::executor
