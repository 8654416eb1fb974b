#include "kernels/attention.h"

#include <algorithm>
#include <cassert>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/attention.cpp"
#include <hwy/foreach_target.h>

#include "kernels/gemm-inl.h"
#include "kernels/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::kernels::HWY_NAMESPACE {
namespace {

// A little over a chunk, so that the queries' scores do not all compete for the same cache sets.
constexpr size_t kScoreStride = kChunkTokens + 16;

// A latent is several times too wide for the L1 cache, so it is expanded this many elements at a time.
constexpr size_t kSlice = 64;
constexpr size_t kSliceFloats = kSlice * kPageTokens;

// Where these follow the values in a partial result.
constexpr size_t kTop = 0;
constexpr size_t kTotal = 1;

/// Tokens by their index within a chunk.
struct Range {
    size_t begin;
    size_t end;
};

Range within(size_t chunk, size_t first, size_t last) {
    const size_t start = chunk * kChunkTokens;
    const auto clamp = [&](size_t index) { return std::clamp(index, start, start + kChunkTokens) - start; };
    return {.begin = clamp(first), .end = clamp(last + 1)};
}

/// Applies the soft cap and ALiBi to one query's `scores`, which start at token `start`.
void adjust(float soft_cap, const Query& query, size_t start, Range range, float* scores) {
    const Floats cap = splat(soft_cap * kQueryScale);
    for (size_t at = range.begin; at < range.end; at += kLanes) {
        Floats values = load(scores + at);
        if (soft_cap != 0) values = hn::Mul(cap, tanh(hn::Div(values, cap)));
        const auto distance = static_cast<int32_t>(start + at) - static_cast<int32_t>(query.last);
        values = hn::MulAdd(hn::ConvertTo(kF32, hn::Iota(kI32, distance)), splat(query.slope * kQueryScale),
                            values);
        store(values, scores + at);
    }
}

/// Turns the `seen` scores into weights and the rest of `computed` into zeros, and fills `stats`.
HWY_INLINE void softmax(Range computed, Range seen, float* HWY_RESTRICT scores, float* HWY_RESTRICT stats) {
    const auto fill_unseen = [&](float value) {
        std::fill(scores + computed.begin, scores + seen.begin, value);
        std::fill(scores + seen.end, scores + computed.end, value);
    };
    const bool is_masked = seen.begin != computed.begin || seen.end != computed.end;
    if (is_masked) fill_unseen(std::numeric_limits<float>::lowest());

    Floats tops[4];
    REPRISE_UNROLLED
    for (Floats& top : tops) top = splat(std::numeric_limits<float>::lowest());
    for (size_t at = computed.begin; at < computed.end; at += 4 * kLanes) {
        REPRISE_UNROLLED
        for (size_t i = 0; i < 4; ++i) tops[i] = hn::Max(tops[i], load(scores + at + i * kLanes));
    }
    const Floats top = hn::MaxOfLanes(kF32, hn::Max(hn::Max(tops[0], tops[1]), hn::Max(tops[2], tops[3])));

    FixedSum total;
    const auto for_each_vector = [&](const auto& body) {
        for (size_t group = computed.begin; group < computed.end; group += FixedSum::kWidth) {
            REPRISE_UNROLLED
            for (size_t part = 0; part < FixedSum::kParts; ++part) body(part, scores + group + part * kLanes);
        }
    };
    for_each_vector([&](size_t part, float* at) {
        const Floats weights = exp2_negative(hn::Sub(load(at), top));
        store(weights, at);
        if (!is_masked) total.add(part, weights);
    });
    if (is_masked) {
        fill_unseen(0);
        for_each_vector([&](size_t part, const float* at) { total.add(part, load(at)); });
    }
    stats[kTop] = hn::GetLane(top);
    stats[kTotal] = total.total();
}

/// Runs `job` with a block as its right side, from line `first_line`. A few queries read F16 as it is;
/// for more, it pays to expand the block first.
void multiply_block(Gemm<float> job, const BlockForm& form, const std::byte* block, size_t first_line,
                    float* scratch, Prefetcher& next) {
    if (form.type == KvType::f16 && job.rows <= kGemmRows) {
        const auto* halves = reinterpret_cast<const hwy::float16_t*>(block) + first_line * job.b_stride;
        gemm<hwy::float16_t>({job.a, job.a_stride, halves, job.b_stride, job.c, job.c_stride, job.rows,
                              job.depth, job.columns, job.accumulate},
                             next);
        return;
    }
    expand_block(form, block, {scratch, kPageTokens * form.padded_size()});
    job.b = scratch + first_line * job.b_stride;
    gemm(job, next);
}

/// Turns `elements` lines of keys into a line of kSlice for each token.
template <class T>
void transpose_slice(const T* keys, size_t elements, float* out) {
    for (size_t element = 0; element < elements; element += kLanes) {
        for (size_t token = 0; token < kPageTokens; token += kLanes) {
            transpose_square(keys + element * kPageTokens + token, kPageTokens,
                             out + token * kSlice + element, kSlice);
        }
    }
}

/// Runs `job`, the product of the queries and a block's keys.
void multiply_keys(const Gemm<float>& job, const Head& head, const std::byte* block, float* scratch,
                   Prefetcher& next) {
    if (!head.is_latent) return multiply_block(job, head.key, block, 0, scratch, next);
    for (size_t first = 0; first < job.depth; first += kSlice) {
        Gemm<float> slice = job;
        slice.a += first;
        slice.b = scratch;
        slice.depth = std::min(kSlice, job.depth - first);
        slice.accumulate = first > 0;
        expand_keys(head.key, block, first, {scratch, slice.depth * kPageTokens});
        gemm(slice, next);
    }
}

/// Runs `job`, the product of the weights and a block's values from `first_token` on.
void multiply_values(const Gemm<float>& job, const Head& head, const std::byte* block, size_t first_token,
                     float* scratch, Prefetcher& next) {
    if (!head.is_latent) return multiply_block(job, head.value, block, first_token, scratch, next);
    for (size_t first = 0; first < job.columns; first += kSlice) {
        Gemm<float> slice = job;
        slice.b = scratch + first_token * kSlice;
        slice.b_stride = kSlice;
        slice.c += first;
        slice.columns = std::min(kSlice, job.columns - first);
        if (head.key.type == KvType::f16) {
            transpose_slice(reinterpret_cast<const hwy::float16_t*>(block) + first * kPageTokens,
                            slice.columns, scratch);
        } else {
            const std::span keys(scratch + kSliceFloats,
                                 std::min(kSlice, head.key.size - first) * kPageTokens);
            expand_keys(head.key, block, first, keys);
            transpose_slice(keys.data(), slice.columns, scratch);
        }
        gemm(slice, next);
    }
}

/// Fetches a chunk's blocks of one form, over as many products of `steps` steps each.
Prefetcher fetch_chunk(const Head& head, size_t chunk, size_t offset, const BlockForm& form, size_t steps) {
    static_assert(kChunkTokens == kStreams * kPageTokens);
    Prefetcher::Starts starts{};
    const std::byte* last = nullptr;  // Stands in for absent pages.
    for (size_t i = 0, page = chunk * kStreams; i < kStreams; ++i, ++page) {
        if (page < head.pages.size() && head.pages[page] != nullptr) last = head.pages[page] + offset;
        starts[i] = last;
    }
    if (last == nullptr) return {};
    std::ranges::replace(starts, nullptr, last);
    return {starts, form.bytes(), kStreams * steps};
}

}  // namespace

void attend_chunk(const Head& head, size_t chunk, std::span<const Query> queries,
                  std::span<const float> vectors, std::span<float> scratch, std::span<float> partials) {
    const size_t rows = queries.size();
    const size_t width = head.value.padded_size();
    const size_t stride = partial_size(head.value);
    const Range any = within(chunk, std::ranges::min(queries, {}, &Query::first).first,
                             std::ranges::max(queries, {}, &Query::last).last);
    if (any.begin == any.end) {
        std::ranges::fill(partials, 0.0F);
        return;
    }
    const Range computed{.begin = any.begin / kPageTokens * kPageTokens,
                         .end = hwy::RoundUpTo(any.end, kPageTokens)};

    float* scores = scratch.data();
    float* expanded = scores + rows * kScoreStride;
    const auto block_at = [&](size_t at, size_t offset) {
        return head.pages[(chunk * kChunkTokens + at) / kPageTokens] + offset;
    };

    Prefetcher next =
        fetch_chunk(head, chunk, head.value_offset, head.value, gemm_steps(rows, head.key.size, kPageTokens));
    for (size_t at = computed.begin; at < computed.end; at += kPageTokens) {
        multiply_keys({.a = vectors.data(),
                       .a_stride = head.key.size,
                       .b_stride = kPageTokens,
                       .c = scores + at,
                       .c_stride = kScoreStride,
                       .rows = rows,
                       .depth = head.key.size,
                       .columns = kPageTokens,
                       .accumulate = false},
                      head, block_at(at, head.key_offset), expanded, next);
    }
    for (size_t row = 0; row < rows; ++row) {
        const Query& query = queries[row];
        float* line = scores + row * kScoreStride;
        if (head.soft_cap != 0 || query.slope != 0)
            adjust(head.soft_cap, query, chunk * kChunkTokens, computed, line);
        Range seen = within(chunk, query.first, query.last);
        if (seen.begin == seen.end) seen = {.begin = computed.begin, .end = computed.begin};
        softmax(computed, seen, line, &partials[row * stride + width]);
    }
    next = fetch_chunk(head, chunk + 1, head.key_offset, head.key, gemm_steps(rows, kPageTokens, width));
    // Cells that no query sees may hold anything, and even a weight of zero would pass a NaN on.
    for (size_t at = computed.begin; at < computed.end; at += kPageTokens) {
        const size_t begin = std::max(at, any.begin);
        multiply_values({.a = scores + begin,
                         .a_stride = kScoreStride,
                         .b_stride = width,
                         .c = partials.data(),
                         .c_stride = stride,
                         .rows = rows,
                         .depth = std::min(at + kPageTokens, any.end) - begin,
                         .columns = width,
                         .accumulate = at != computed.begin},
                        head, block_at(at, head.value_offset), begin - at, expanded, next);
    }
}

void merge_partials(const BlockForm& value, std::span<const float> partials, std::span<float> totals) {
    const size_t width = value.padded_size();
    for (size_t at = 0; at < totals.size(); at += partial_size(value)) {
        const float* part = &partials[at];
        float* total = &totals[at];
        if (part[width + kTotal] == 0) continue;
        if (total[width + kTotal] == 0) {
            std::copy_n(part, width + kTotal + 1, total);
            continue;
        }
        const float top = std::max(total[width + kTop], part[width + kTop]);
        const Floats old_weight = exp2_negative(splat(total[width + kTop] - top));
        const Floats new_weight = exp2_negative(splat(part[width + kTop] - top));
        const auto mix = [&](Floats old, Floats added) {
            return hn::MulAdd(added, new_weight, hn::Mul(old, old_weight));
        };
        for (size_t i = 0; i < width; i += kLanes) store(mix(load(total + i), load(part + i)), total + i);
        total[width + kTotal] = hn::GetLane(mix(splat(total[width + kTotal]), splat(part[width + kTotal])));
        total[width + kTop] = top;
    }
}

void finish_attention(const BlockForm& value, std::span<const float> total, std::optional<float> sink,
                      std::span<float> out) {
    const auto stats = total.subspan(value.padded_size());
    float weights = stats[kTotal];
    if (sink) weights += hn::GetLane(exp(splat(*sink - stats[kTop] / kQueryScale)));
    const Floats inverse = splat(1 / weights);
    for (size_t i = 0; i < out.size(); i += kLanes)
        store(hn::Mul(load(&total[i]), inverse), &out[i], out.size() - i);
}

}  // namespace reprise::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reprise::kernels {

HWY_EXPORT(attend_chunk);
HWY_EXPORT(merge_partials);
HWY_EXPORT(finish_attention);

size_t attention_scratch_size(const Head& head, size_t queries) {
    const size_t expanded = head.is_latent
                                ? 2 * HWY_NAMESPACE::kSliceFloats
                                : kPageTokens * std::max(head.key.padded_size(), head.value.padded_size());
    return queries * HWY_NAMESPACE::kScoreStride + expanded;
}

void attend_chunk(const Head& head, size_t chunk, std::span<const Query> queries,
                  std::span<const float> vectors, std::span<float> scratch, std::span<float> partials) {
    assert(vectors.size() == queries.size() * head.key.size);
    assert(scratch.size() >= attention_scratch_size(head, queries.size()));
    assert(partials.size() == queries.size() * partial_size(head.value));
    HWY_DYNAMIC_DISPATCH(attend_chunk)(head, chunk, queries, vectors, scratch, partials);
}

void merge_partials(const BlockForm& value, std::span<const float> partials, std::span<float> totals) {
    assert(partials.size() == totals.size());
    HWY_DYNAMIC_DISPATCH(merge_partials)(value, partials, totals);
}

void finish_attention(const BlockForm& value, std::span<const float> total, std::optional<float> sink,
                      std::span<float> out) {
    assert(total.size() == partial_size(value) && out.size() == value.size);
    HWY_DYNAMIC_DISPATCH(finish_attention)(value, total, sink, out);
}

}  // namespace reprise::kernels
#endif
