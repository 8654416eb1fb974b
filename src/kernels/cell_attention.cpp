#include "kernels/cell_attention.h"

#include <algorithm>
#include <cassert>
#include <cstring>
#include <limits>

#include "base/os/mapped_memory.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cell_attention.cpp"
#include <hwy/foreach_target.h>

#include "kernels/gemm-inl.h"
#include "kernels/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::kernels::HWY_NAMESPACE {
namespace {

using Half = hwy::float16_t;

constexpr size_t kGroup = FixedSum::kWidth;
constexpr float kHidden = -std::numeric_limits<float>::infinity();

// A little over a chunk, so that the queries' scores do not all compete for the same cache sets.
constexpr size_t kScoreStride = kChunkTokens + kGroup;

/// The floats of an expanded row, which is padded with zeros.
size_t width_of(const CellRows& rows) {
    return round_up(rows.size, kGroup);
}

HWY_INLINE void expand_halves(const Half* from, size_t count, float* out) {
    const size_t whole = count / kGroup * kGroup;
    widen(from, whole, out);
    for (size_t at = whole; at < count; ++at) out[at] = hwy::F32FromF16(from[at]);
}

/// A block is an F16 scale and 32 numbers: signed bytes, or else the low and then the high halves of 16
/// bytes.
template <KvType kType>
HWY_INLINE void expand_blocks(const std::byte* block, size_t count, float* out) {
    constexpr size_t kBlock = 32;
    constexpr size_t kBlockBytes = sizeof(Half) + (kType == KvType::q8_0 ? kBlock : kBlock / 2);
    for (size_t first = 0; first < count; first += kBlock, block += kBlockBytes) {
        Half stored;
        std::memcpy(&stored, block, sizeof stored);
        const Floats scale = hn::PromoteTo(kF32, hn::Set(kF16, stored));
        const auto* bytes = reinterpret_cast<const int8_t*>(block + sizeof stored);
        REPRISE_UNROLLED
        for (size_t at = 0; at < kBlock; at += kLanes) {
            const size_t byte = kType == KvType::q8_0 ? at : at % (kBlock / 2);
            const Ints both = hn::PromoteTo(kI32, hn::LoadU(hn::Rebind<int8_t, FloatTag>(), bytes + byte));
            const Ints nibbles = hn::And(at == byte ? both : hn::ShiftRight<4>(both), hn::Set(kI32, 15));
            const Ints quants = kType == KvType::q8_0 ? both : hn::Sub(nibbles, hn::Set(kI32, 8));
            store(hn::Mul(hn::ConvertTo(kF32, quants), scale), out + first + at);
        }
    }
}

/// Expands the rows of `count` cells from `first` on.
void expand_rows(const CellRows& rows, size_t first, size_t count, float* out) {
    // The other heads lie between a head's rows, which makes the stride too long for the CPU to follow.
    constexpr size_t kCellsAhead = 24;
    const size_t width = width_of(rows);
    const std::byte* row = rows.data + first * rows.stride;
    for (size_t cell = 0; cell < count; ++cell, row += rows.stride, out += width) {
        for (size_t at = 0; at < rows.bytes; at += kCacheLine)
            prefetch<Need::later>(row + kCellsAhead * rows.stride + at, kCacheLine);
        if (rows.type == KvType::f16) {
            expand_halves(reinterpret_cast<const Half*>(row), rows.size, out);
        } else if (rows.type == KvType::q8_0) {
            expand_blocks<KvType::q8_0>(row, rows.size, out);
        } else if (rows.type == KvType::q4_0) {
            expand_blocks<KvType::q4_0>(row, rows.size, out);
        } else {
            rows.to_float(row, out, static_cast<int64_t>(rows.size));
        }
        std::fill(out + rows.size, out + width, 0.0F);
    }
}

/// Expands the keys of at most a page into a line of kPageTokens for each element, so that in the product a
/// vector lane is one score. Zeros complete the last group of cells. `group` is room for a group's rows.
void transpose_keys(const CellRows& keys, size_t first, size_t count, float* group, float* out) {
    const size_t width = width_of(keys);
    for (size_t done = 0; done < count; done += kGroup) {
        const size_t cells = std::min(kGroup, count - done);
        expand_rows(keys, first + done, cells, group);
        std::fill(group + cells * width, group + kGroup * width, 0.0F);
        for (size_t cell = 0; cell < kGroup; cell += kLanes) {
            for (size_t element = 0; element < width; element += kLanes) {
                transpose_square(group + cell * width + element, width,
                                 out + element * kPageTokens + done + cell, kPageTokens);
            }
        }
    }
}

/// Applies the soft cap and the mask to the scores of `count` cells from `first` on, and hides the rest of
/// the last group. Returns the largest score in every lane.
HWY_INLINE Floats mask_scores(float soft_cap, const CellQuery& query, size_t first, size_t count,
                              float* scores) {
    float biases[kChunkTokens];
    if (query.mask != nullptr) {
        expand_halves(reinterpret_cast<const Half*>(query.mask) + first, count, biases);
    } else {
        std::fill_n(biases, count, 0.0F);
    }
    std::fill(biases + count, biases + round_up(count, kGroup), kHidden);

    const Floats cap = splat(soft_cap * kQueryScale);
    const Floats slope = splat(query.slope * kQueryScale);
    const Floats least_half = splat(-65504);  // Without F16 instructions, infinity widens to a finite number.
    Floats top = splat(std::numeric_limits<float>::lowest());
    for (size_t at = 0; at < round_up(count, kGroup); at += kLanes) {
        Floats score = load(scores + at);
        if (soft_cap != 0) score = hn::Mul(cap, tanh(hn::Div(score, cap)));
        const Floats bias = load(biases + at);
        score = hn::IfThenElse(hn::Lt(bias, least_half), splat(kHidden), hn::MulAdd(bias, slope, score));
        store(score, scores + at);
        top = hn::Max(top, score);
    }
    return hn::MaxOfLanes(kF32, top);
}

/// Turns scores into weights, and returns their sum.
HWY_INLINE float weigh(Floats top, size_t count, float* scores) {
    FixedSum total;
    for (size_t group = 0; group < count; group += kGroup) {
        REPRISE_UNROLLED
        for (size_t part = 0; part < FixedSum::kParts; ++part) {
            float* at = scores + group + part * kLanes;
            const Floats score = load(at);
            const Floats weights =
                hn::IfThenZeroElse(hn::Eq(score, splat(kHidden)), exp2_negative(hn::Sub(score, top)));
            store(weights, at);
            total.add(part, weights);
        }
    }
    return total.total();
}

}  // namespace

void attend_cells(const CellHead& head, size_t begin, size_t end, std::span<const CellQuery> queries,
                  std::span<const float> vectors, std::span<float> scratch, std::span<float> partials) {
    const size_t rows = queries.size();
    const size_t count = end - begin;
    const size_t width = width_of(head.values);
    const size_t stride = partial_size(head.value_form());
    float* scores = scratch.data();
    float* group = scores + rows * kScoreStride;
    float* page = group + kGroup * width_of(head.keys);

    for (size_t at = 0; at < count; at += kPageTokens) {
        const size_t cells = std::min(kPageTokens, count - at);
        transpose_keys(head.keys, begin + at, cells, group, page);
        gemm<float>({.a = vectors.data(),
                     .a_stride = head.keys.size,
                     .b = page,
                     .b_stride = kPageTokens,
                     .c = scores + at,
                     .c_stride = kScoreStride,
                     .rows = rows,
                     .depth = head.keys.size,
                     .columns = round_up(cells, kGroup),
                     .accumulate = false});
    }
    for (size_t row = 0; row < rows; ++row) {
        float* line = scores + row * kScoreStride;
        const Floats top = mask_scores(head.soft_cap, queries[row], begin, count, line);
        partials[row * stride + width] = hn::GetLane(top);
        partials[row * stride + width + 1] = weigh(top, count, line);
    }
    for (size_t at = 0; at < count; at += kPageTokens) {
        const size_t cells = std::min(kPageTokens, count - at);
        expand_rows(head.values, begin + at, cells, page);
        gemm<float>({.a = scores + at,
                     .a_stride = kScoreStride,
                     .b = page,
                     .b_stride = width,
                     .c = partials.data(),
                     .c_stride = stride,
                     .rows = rows,
                     .depth = cells,
                     .columns = width,
                     .accumulate = at > 0});
    }
}

}  // namespace reprise::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reprise::kernels {

HWY_EXPORT(attend_cells);

size_t cell_scratch_size(const CellHead& head, size_t queries) {
    const size_t key_width = HWY_NAMESPACE::width_of(head.keys);
    return queries * HWY_NAMESPACE::kScoreStride + HWY_NAMESPACE::kGroup * key_width +
           kPageTokens * std::max(key_width, HWY_NAMESPACE::width_of(head.values));
}

void attend_cells(const CellHead& head, size_t begin, size_t end, std::span<const CellQuery> queries,
                  std::span<const float> vectors, std::span<float> scratch, std::span<float> partials) {
    assert(begin % kPageTokens == 0 && begin < end && end - begin <= kChunkTokens);
    assert(vectors.size() == queries.size() * head.keys.size);
    assert(scratch.size() >= cell_scratch_size(head, queries.size()));
    assert(partials.size() == queries.size() * partial_size(head.value_form()));
    HWY_DYNAMIC_DISPATCH(attend_cells)(head, begin, end, queries, vectors, scratch, partials);
}

}  // namespace reprise::kernels
#endif
