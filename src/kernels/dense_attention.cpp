#include "kernels/dense_attention.h"

#include <algorithm>
#include <cassert>
#include <limits>

#include "base/os/mapped_memory.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense_attention.cpp"
#include <hwy/foreach_target.h>

#include "kernels/gemm-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::kernels::HWY_NAMESPACE {
namespace {

using Half = hwy::float16_t;

constexpr size_t kGroup = FixedSum::kWidth;
constexpr float kHidden = -std::numeric_limits<float>::infinity();

// A head is a page after a page. Each has its keys element by element, and then its values token by token.
size_t value_width(const DenseHead& head) {
    return round_up(head.value_size, kGroup);
}

size_t page_size(const DenseHead& head) {
    return kPageTokens * (head.key_size + value_width(head));
}

float* keys_from(const DenseHead& head, size_t token) {
    return head.data + token / kPageTokens * page_size(head) + token % kPageTokens;
}

float* values_from(const DenseHead& head, size_t token) {
    return head.data + token / kPageTokens * page_size(head) + kPageTokens * head.key_size +
           token % kPageTokens * value_width(head);
}

/// A line of scores has room for a whole group after any token.
size_t line_size(size_t tokens) {
    return round_up(tokens, kGroup) + kGroup;
}

/// Loads at most `count` lanes; the others are zero.
HWY_INLINE Floats load_halves(const uint16_t* from, size_t count) {
    if (count >= kLanes) return load(reinterpret_cast<const Half*>(from));
    uint16_t rest[kLanes]{};
    std::copy_n(from, count, rest);
    return load(reinterpret_cast<const Half*>(rest));
}

/// Calls `body(first, count)` for the part of each page that lies from `begin` to before `end`.
template <class Body>
HWY_INLINE void for_each_page(size_t begin, size_t end, const Body& body) {
    for (size_t first = begin; first < end; first = round_up(first + 1, kPageTokens))
        body(first, std::min(end, round_up(first + 1, kPageTokens)) - first);
}

/// Applies the soft cap and the mask to the scores of the tokens that `query` may see.
void adjust(float soft_cap, const DenseQuery& query, float* scores) {
    const size_t count = query.end - query.begin;
    const Floats cap = splat(soft_cap * kQueryScale);
    for (size_t at = 0; at < count; at += kLanes) {
        Floats values = load(scores + at);
        if (soft_cap != 0) values = hn::Mul(cap, tanh(hn::Div(values, cap)));
        if (query.mask != nullptr) {
            values = hn::MulAdd(load_halves(query.mask + query.begin + at, count - at),
                                splat(query.slope * kQueryScale), values);
        }
        store(values, scores + at);
    }
}

/// Turns `count` scores into weights, and returns their sum with the sink's.
float softmax(float* scores, size_t count, std::optional<float> sink) {
    for (size_t part = 0; part < FixedSum::kParts; ++part)
        store(splat(kHidden), scores + count + part * kLanes);
    Floats top = splat(std::numeric_limits<float>::lowest());
    for (size_t at = 0; at < count; at += kLanes) top = hn::Max(top, load(scores + at));
    top = hn::MaxOfLanes(kF32, top);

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
    return total.total() + (sink ? hn::GetLane(exp(splat(*sink - hn::GetLane(top) / kQueryScale))) : 0);
}

}  // namespace

void fill_dense_head(const DenseHead& head, size_t page, HalfRows keys, HalfRows values) {
    const size_t first = page * kPageTokens;
    const size_t end = std::min(head.tokens, first + kPageTokens);
    // What the memory held before could be denormal, and slow the product down.
    if (end < first + kPageTokens) std::fill_n(keys_from(head, first), kPageTokens * head.key_size, 0.0F);
    for (size_t token = first; token < end; ++token) {
        float* key = keys_from(head, token);
        for (size_t at = 0; at < head.key_size; at += kLanes) {
            float lanes[kLanes];
            store(load_halves(keys.data + token * keys.stride + at, head.key_size - at), lanes);
            for (size_t i = 0; i < std::min(kLanes, head.key_size - at); ++i)
                key[(at + i) * kPageTokens] = lanes[i];
        }
        float* value = values_from(head, token);
        for (size_t at = 0; at < value_width(head); at += kLanes) {
            const size_t from = std::min(at, head.value_size);
            store(load_halves(values.data + token * values.stride + from, head.value_size - from),
                  value + at);
        }
    }
}

void attend_densely(const DenseHead& head, float scale, std::span<const DenseQuery> queries,
                    std::span<float> scratch) {
    const size_t rows = queries.size();
    const size_t begin = std::ranges::min_element(queries, {}, &DenseQuery::begin)->begin;
    const size_t end = std::ranges::max_element(queries, {}, &DenseQuery::end)->end;
    const size_t origin = begin / kGroup * kGroup;  // The token of each line's first score.
    const size_t stride = line_size(end - origin);
    const size_t width = value_width(head);
    float* scores = scratch.data();
    float* sums = scores + rows * stride;
    float* vectors = sums + rows * width;
    float* totals = vectors + rows * head.key_size;

    for (size_t row = 0; row < rows; ++row) {
        for (size_t at = 0; at < head.key_size; at += kLanes) {
            const size_t rest = head.key_size - at;
            store(hn::Mul(load(&queries[row].vector[at], rest), splat(scale * kQueryScale)),
                  vectors + row * head.key_size + at, rest);
        }
    }
    for_each_page(origin, round_up(end, kGroup), [&](size_t first, size_t count) {
        gemm<float>({.a = vectors,
                     .a_stride = head.key_size,
                     .b = keys_from(head, first),
                     .b_stride = kPageTokens,
                     .c = scores + (first - origin),
                     .c_stride = stride,
                     .rows = rows,
                     .depth = head.key_size,
                     .columns = count,
                     .accumulate = false});
    });
    for (size_t row = 0; row < rows; ++row) {
        const DenseQuery& query = queries[row];
        float* line = scores + row * stride;
        float* seen = line + (query.begin - origin);
        if (head.soft_cap != 0 || query.mask != nullptr) adjust(head.soft_cap, query, seen);
        totals[row] = softmax(seen, query.end - query.begin, query.sink);
        std::fill(line + (begin - origin), seen, 0.0F);
        std::fill(line + (query.end - origin), line + (end - origin), 0.0F);
    }
    std::fill_n(sums, rows * width, 0.0F);
    for_each_page(begin, end, [&](size_t first, size_t count) {
        gemm<float>({.a = scores + (first - origin),
                     .a_stride = stride,
                     .b = values_from(head, first),
                     .b_stride = width,
                     .c = sums,
                     .c_stride = width,
                     .rows = rows,
                     .depth = count,
                     .columns = width,
                     .accumulate = true});
    });
    for (size_t row = 0; row < rows; ++row) {
        const Floats inverse = splat(totals[row] == 0 ? 0 : 1 / totals[row]);
        for (size_t at = 0; at < head.value_size; at += kLanes)
            store(hn::Mul(load(sums + row * width + at), inverse), &queries[row].out[at],
                  head.value_size - at);
    }
}

}  // namespace reprise::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reprise::kernels {

HWY_EXPORT(fill_dense_head);
HWY_EXPORT(attend_densely);

size_t DenseHead::size() const {
    return divide_up(tokens, kPageTokens) * HWY_NAMESPACE::page_size(*this);
}

size_t dense_scratch_size(const DenseHead& head, size_t queries) {
    return queries *
           (HWY_NAMESPACE::line_size(head.tokens) + HWY_NAMESPACE::value_width(head) + head.key_size + 1);
}

void fill_dense_head(const DenseHead& head, size_t page, HalfRows keys, HalfRows values) {
    assert(page * kPageTokens < head.tokens);
    HWY_DYNAMIC_DISPATCH(fill_dense_head)(head, page, keys, values);
}

void attend_densely(const DenseHead& head, float scale, std::span<const DenseQuery> queries,
                    std::span<float> scratch) {
    assert(!queries.empty() && scratch.size() >= dense_scratch_size(head, queries.size()));
    HWY_DYNAMIC_DISPATCH(attend_densely)(head, scale, queries, scratch);
}

}  // namespace reprise::kernels
#endif
