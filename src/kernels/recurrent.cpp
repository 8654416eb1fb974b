#include "kernels/recurrent.h"

#include <algorithm>
#include <cassert>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/recurrent.cpp"
#include <hwy/foreach_target.h>

#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::kernels::HWY_NAMESPACE {
namespace {

/// Replaces each vector of `row` by `update(vector, at, count)`, and returns the new row's product with
/// `with`.
template <class Update>
HWY_INLINE float update_and_dot(std::span<float> row, const float* with, const Update& update) {
    FixedSum sum;
    for_each_part(row.size(), [&](size_t part, size_t at, size_t count) {
        const Floats values = update(load(row.data() + at, count), at, count);
        store(values, row.data() + at, count);
        sum.add_product(part, values, load(with + at, count));
    });
    return sum.total();
}

HWY_INLINE float dot(std::span<const float> row, const float* with) {
    FixedSum sum;
    for_each_part(row.size(), [&](size_t part, size_t at, size_t count) {
        sum.add_product(part, load(row.data() + at, count), load(with + at, count));
    });
    return sum.total();
}

/// Advances the state of linear attention. The query reads `read(row, old, key * value, updated)` of each
/// row.
template <class Read>
HWY_INLINE void advance_linear(const LinearInput& input, float scale, std::span<float> state,
                               std::span<float> out, const Read& read) {
    for (size_t at = 0; at < out.size(); at += kLanes) {
        const size_t count = out.size() - at;
        const Floats value = load(&input.value[at], count);
        Floats sum = hn::Zero(kF32);
        for (size_t row = 0; row < input.key.size(); ++row) {
            float* cells = &state[row * out.size() + at];
            const Floats old = load(cells, count);
            const Floats added = hn::Mul(splat(input.key[row]), value);
            const Floats updated = hn::MulAdd(old, splat(input.decay[row]), added);
            store(updated, cells, count);
            sum = hn::MulAdd(splat(input.query[row]), read(row, old, added, updated), sum);
        }
        store(hn::Mul(sum, splat(scale)), &out[at], count);
    }
}

}  // namespace

void convolve(const float* inputs, size_t stride, std::span<const float> taps, std::span<float> out) {
    const size_t width = taps.size() / out.size();
    for (size_t channel = 0; channel < out.size(); channel += kLanes) {
        const size_t count = std::min(kLanes, out.size() - channel);
        const Ints lanes = hn::Min(hn::Iota(kI32, 0), hn::Set(kI32, static_cast<int32_t>(count) - 1));
        const auto gather = [&](const float* from, size_t step) {
            return hn::GatherIndex(kF32, from + channel * step,
                                   hn::Mul(lanes, hn::Set(kI32, static_cast<int32_t>(step))));
        };
        Floats sum = hn::Zero(kF32);
        for (size_t k = 0; k < width; ++k)
            sum = hn::MulAdd(gather(inputs + k, stride), gather(&taps[k], width), sum);
        store(sum, &out[channel], count);
    }
}

void scan(const ScanInput& input, std::span<float> state, std::span<float> out) {
    const size_t size = input.b.size();
    const Floats step = splat(input.step);
    const Floats head_decay = exp(hn::Mul(step, splat(input.a[0])));
    for (size_t i = 0; i < out.size(); ++i) {
        const Floats x = splat(input.x[i] * input.step);
        out[i] = update_and_dot(
            state.subspan(i * size, size), input.c.data(), [&](Floats old, size_t at, size_t count) {
                const Floats decay =
                    input.a.size() == 1 ? head_decay : exp(hn::Mul(step, load(input.a.data() + at, count)));
                return hn::MulAdd(old, decay, hn::Mul(load(input.b.data() + at, count), x));
            });
    }
}

void delta_rule(const DeltaInput& input, std::span<float> state, std::span<float> out) {
    const size_t size = input.key.size();
    const float scale = 1 / std::sqrt(static_cast<float>(size));
    const Floats head_decay = exp(splat(input.decay[0]));
    // Two passes, so that no row waits for its own first sum; `out` holds the corrections between them.
    for (size_t j = 0; j < out.size(); ++j) {
        const float recalled = update_and_dot(
            state.subspan(j * size, size), input.key.data(), [&](Floats old, size_t at, size_t count) {
                return hn::Mul(
                    old, input.decay.size() == 1 ? head_decay : exp(load(input.decay.data() + at, count)));
            });
        out[j] = (input.value[j] - recalled) * input.rate;
    }
    for (size_t j = 0; j < out.size(); ++j) {
        const Floats correction = splat(out[j]);
        out[j] =
            scale * update_and_dot(state.subspan(j * size, size), input.query.data(),
                                   [&](Floats old, size_t at, size_t count) {
                                       return hn::MulAdd(load(input.key.data() + at, count), correction, old);
                                   });
    }
}

void wkv6(const LinearInput& input, std::span<const float> bonus, std::span<float> state,
          std::span<float> out) {
    advance_linear(input, 1, state, out, [&](size_t row, Floats old, Floats product, Floats /*updated*/) {
        return hn::MulAdd(product, splat(bonus[row]), old);
    });
}

void gated_linear_attention(const LinearInput& input, float scale, std::span<float> state,
                            std::span<float> out) {
    advance_linear(input, scale, state, out,
                   [](size_t /*row*/, Floats /*old*/, Floats /*added*/, Floats updated) { return updated; });
}

void wkv7(const Wkv7Input& input, std::span<float> state, std::span<float> out) {
    const size_t size = input.key.size();
    // Two passes, as in delta_rule.
    for (size_t j = 0; j < out.size(); ++j) out[j] = dot(state.subspan(j * size, size), input.a.data());
    for (size_t j = 0; j < out.size(); ++j) {
        const Floats recalled = splat(out[j]);
        const Floats value = splat(input.value[j]);
        out[j] = update_and_dot(
            state.subspan(j * size, size), input.query.data(), [&](Floats old, size_t at, size_t count) {
                const Floats kept = hn::Mul(old, load(input.decay.data() + at, count));
                return hn::MulAdd(load(input.b.data() + at, count), recalled,
                                  hn::MulAdd(load(input.key.data() + at, count), value, kept));
            });
    }
}

}  // namespace reprise::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reprise::kernels {

HWY_EXPORT(convolve);
HWY_EXPORT(scan);
HWY_EXPORT(delta_rule);
HWY_EXPORT(wkv6);
HWY_EXPORT(gated_linear_attention);
HWY_EXPORT(wkv7);

void convolve(const float* inputs, size_t stride, std::span<const float> taps, std::span<float> out) {
    HWY_DYNAMIC_DISPATCH(convolve)(inputs, stride, taps, out);
}

void scan(const ScanInput& input, std::span<float> state, std::span<float> out) {
    assert(state.size() == out.size() * input.b.size());
    HWY_DYNAMIC_DISPATCH(scan)(input, state, out);
}

void delta_rule(const DeltaInput& input, std::span<float> state, std::span<float> out) {
    assert(state.size() == out.size() * input.key.size());
    HWY_DYNAMIC_DISPATCH(delta_rule)(input, state, out);
}

void wkv6(const LinearInput& input, std::span<const float> bonus, std::span<float> state,
          std::span<float> out) {
    assert(state.size() == out.size() * input.key.size() && bonus.size() == input.key.size());
    HWY_DYNAMIC_DISPATCH(wkv6)(input, bonus, state, out);
}

void gated_linear_attention(const LinearInput& input, float scale, std::span<float> state,
                            std::span<float> out) {
    assert(state.size() == out.size() * input.key.size());
    HWY_DYNAMIC_DISPATCH(gated_linear_attention)(input, scale, state, out);
}

void wkv7(const Wkv7Input& input, std::span<float> state, std::span<float> out) {
    assert(state.size() == out.size() * input.key.size());
    HWY_DYNAMIC_DISPATCH(wkv7)(input, state, out);
}

}  // namespace reprise::kernels
#endif
