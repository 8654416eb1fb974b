#include "kernels/rows.h"

#include <algorithm>
#include <bit>
#include <cassert>
#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/rows.cpp"
#include <hwy/foreach_target.h>

#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::kernels::HWY_NAMESPACE {
namespace {

/// out = f(inputs...), a vector at a time.
template <class F, class... Inputs>
HWY_INLINE void map(std::span<float> out, const F& f, Inputs... inputs) {
    size_t at = 0;
    for (; at + kLanes <= out.size(); at += kLanes) store(f(load(inputs.data() + at)...), out.data() + at);
    if (const size_t rest = out.size() - at; rest > 0) {
        store(f(load(inputs.data() + at, rest)...), out.data() + at, rest);
    }
}

template <bool kSquares>
float add_up(std::span<const float> x) {
    FixedSum total;
    for_each_part(x.size(), [&](size_t part, size_t at, size_t count) {
        const Floats values = load(x.data() + at, count);
        kSquares ? total.add_product(part, values, values) : total.add(part, values);
    });
    return total.total();
}

HWY_INLINE Floats times_sigmoid(Floats x, Floats of) {
    return hn::Div(x, hn::Add(splat(1), exp(hn::Neg(of))));
}

// (1 + tanh(y)) / 2 is sigmoid(2y).
HWY_INLINE Floats gelu(Floats x) {
    constexpr float kTwiceRootOfTwoOverPi = 1.5957691216F;
    const Floats cubic = hn::Mul(x, hn::MulAdd(hn::Mul(x, x), splat(0.044715F), splat(1)));
    return times_sigmoid(x, hn::Mul(cubic, splat(kTwiceRootOfTwoOverPi)));
}

// The normal distribution's tail, by formula 26.2.17 of Abramowitz and Stegun, which is within 8e-8.
HWY_INLINE Floats gelu_erf(Floats x) {
    const Floats t = hn::Div(splat(1), hn::MulAdd(hn::Abs(x), splat(0.2316419F), splat(1)));
    Floats series = hn::MulAdd(splat(1.330274429F), t, splat(-1.821255978F));
    series = hn::MulAdd(series, t, splat(1.781477937F));
    series = hn::MulAdd(series, t, splat(-0.356563782F));
    series = hn::MulAdd(series, t, splat(0.31938153F));
    const Floats density = hn::Mul(exp(hn::Mul(hn::Mul(x, x), splat(-0.5F))), splat(0.39894228F));
    const Floats tail = hn::Mul(density, hn::Mul(series, t));
    return hn::NegMulAdd(hn::Abs(x), tail, hn::Max(hn::Zero(kF32), x));
}

// max(x, 0) + log(1 + y) with y = exp(-|x|). That logarithm is 2 atanh(s) with s = y / (2 + y), at most 1/3,
// so eight terms of the series are within 3e-9.
HWY_INLINE Floats softplus(Floats x) {
    const Floats y = exp(hn::Neg(hn::Abs(x)));
    const Floats s = hn::Div(y, hn::Add(y, splat(2)));
    Floats series = hn::Zero(kF32);
    REPRISE_UNROLLED
    for (int power = 15; power > 0; power -= 2)
        series = hn::MulAdd(series, hn::Mul(s, s), splat(2 / static_cast<float>(power)));
    return hn::MulAdd(series, s, hn::Max(hn::Zero(kF32), x));
}

}  // namespace

void combine(Arithmetic op, std::span<const float> a, std::span<const float> b, std::span<float> out) {
    const auto apply = [&](const auto& f) {
        if (b.size() > 1) return map(out, f, a, b);
        map(out, [&, right = splat(b[0])](Floats left) { return f(left, right); }, a);
    };
    switch (op) {
        case Arithmetic::add: return apply([](Floats x, Floats y) { return hn::Add(x, y); });
        case Arithmetic::subtract: return apply([](Floats x, Floats y) { return hn::Sub(x, y); });
        case Arithmetic::multiply: return apply([](Floats x, Floats y) { return hn::Mul(x, y); });
        case Arithmetic::divide: return apply([](Floats x, Floats y) { return hn::Div(x, y); });
    }
}

void scale(std::span<const float> x, float factor, float bias, std::span<float> out) {
    map(out, [&](Floats v) { return hn::MulAdd(v, splat(factor), splat(bias)); }, x);
}

void narrow(std::span<const float> x, std::span<uint16_t> out) {
    const hn::Rebind<uint16_t, FloatTag> bits;
    for (size_t at = 0; at < x.size(); at += kLanes) {
        const size_t rest = x.size() - at;
        const auto halves = hn::BitCast(bits, hn::DemoteTo(kF16, load(&x[at], rest)));
        rest >= kLanes ? hn::StoreU(halves, bits, &out[at]) : hn::StoreN(halves, bits, &out[at], rest);
    }
}

void widen(std::span<const uint16_t> halves, std::span<float> out) {
    const hn::Rebind<uint16_t, FloatTag> bits;
    for (size_t at = 0; at < out.size(); at += kLanes) {
        const size_t rest = out.size() - at;
        const auto loaded =
            rest >= kLanes ? hn::LoadU(bits, &halves[at]) : hn::LoadN(bits, &halves[at], rest);
        const Floats values = hn::PromoteTo(kF32, hn::BitCast(kF16, loaded));
        // Without F16 instructions, infinity widens to a finite number.
        const Floats infinite = hn::Mul(values, splat(std::numeric_limits<float>::infinity()));
        store(hn::IfThenElse(hn::Gt(hn::Abs(values), splat(65504)), infinite, values), &out[at], rest);
    }
}

void normalize(Norm norm, std::span<const float> x, float epsilon, std::span<float> out) {
    const auto count = static_cast<float>(x.size());
    if (norm == Norm::layer) {
        HWY_NAMESPACE::scale(x, 1, -add_up<false>(x) / count, out);
        x = out;
    }
    const float squares = add_up<true>(x);
    const float length =
        norm == Norm::l2 ? std::max(std::sqrt(squares), epsilon) : std::sqrt(squares / count + epsilon);
    map(out, [factor = splat(1 / length)](Floats v) { return hn::Mul(v, factor); }, x);
}

void activate(Activation f, std::span<const float> x, std::span<const float> factor, std::span<float> out) {
    const auto apply = [&](const auto& function) {
        if (factor.empty()) return map(out, function, x);
        map(out, [&](Floats v, Floats times) { return hn::Mul(function(v), times); }, x, factor);
    };
    switch (f) {
        case Activation::silu: return apply([](Floats v) { return times_sigmoid(v, v); });
        case Activation::gelu: return apply([](Floats v) { return gelu(v); });
        case Activation::gelu_erf: return apply([](Floats v) { return gelu_erf(v); });
        case Activation::gelu_quick:
            return apply([](Floats v) { return times_sigmoid(v, hn::Mul(v, splat(1.702F))); });
        case Activation::relu: return apply([](Floats v) { return hn::Max(hn::Zero(kF32), v); });
        case Activation::sigmoid: return apply([](Floats v) { return sigmoid(v); });
        case Activation::tanh: return apply([](Floats v) { return tanh(v); });
        case Activation::exp: return apply([](Floats v) { return exp(v); });
        case Activation::softplus: return apply([](Floats v) { return softplus(v); });
    }
}

void clamped_swiglu(std::span<const float> x, std::span<const float> factor, float steepness, float limit,
                    std::span<float> out) {
    const auto unit = [&](Floats gate, Floats times) {
        gate = hn::Min(splat(limit), gate);
        times = hn::Min(splat(limit), hn::Max(splat(-limit), times));
        return hn::Mul(times_sigmoid(gate, hn::Mul(gate, splat(steepness))), hn::Add(times, splat(1)));
    };
    map(out, unit, x, factor);
}

void xielu(const Xielu& parameters, std::span<const float> x, std::span<float> out) {
    const auto unit = [&](Floats v) {
        const Floats above = hn::Mul(hn::Mul(v, v), splat(parameters.alpha_p));
        const Floats grown = hn::Sub(exp(hn::Min(v, splat(parameters.epsilon))), splat(1));
        const Floats below = hn::Mul(hn::Sub(grown, v), splat(parameters.alpha_n));
        return hn::MulAdd(v, splat(parameters.beta), hn::IfThenElse(hn::Gt(v, hn::Zero(kF32)), above, below));
    };
    map(out, unit, x);
}

float sum(std::span<const float> x) {
    return add_up<false>(x);
}

void softmax(std::span<const float> x, std::optional<float> sink, std::span<float> out) {
    const Floats hidden = splat(-std::numeric_limits<float>::infinity());
    Floats top = sink ? splat(*sink) : hidden;
    for (size_t at = 0; at < x.size(); at += kLanes)
        top = hn::Max(top, hn::LoadNOr(hidden, kF32, &x[at], x.size() - at));
    top = hn::MaxOfLanes(kF32, top);
    const auto weight = [&](Floats v) { return hn::IfThenZeroElse(hn::Eq(v, hidden), exp(hn::Sub(v, top))); };
    map(out, weight, x);
    const float total = add_up<false>(out) + (sink ? hn::GetLane(weight(splat(*sink))) : 0);
    map(out, [&](Floats v) { return hn::Div(v, splat(total)); }, out);
}

void hadamard(std::span<const float> x, std::span<float> out) {
    HWY_NAMESPACE::scale(x, 1 / std::sqrt(static_cast<float>(x.size())), 0, out);
    for (size_t half = 1; half < out.size(); half *= 2) {
        for (size_t at = 0; at < out.size(); at += kLanes) {
            const Floats own = load(&out[at]);
            if (half < kLanes) {
                const Ints lanes = hn::Iota(kI32, 0);
                const Ints bit = hn::Set(kI32, static_cast<int32_t>(half));
                const Floats other = hn::TableLookupLanes(own, hn::IndicesFromVec(kF32, hn::Xor(lanes, bit)));
                const auto is_second = hn::RebindMask(kF32, hn::TestBit(lanes, bit));
                store(hn::IfThenElse(is_second, hn::Sub(other, own), hn::Add(own, other)), &out[at]);
            } else if ((at & half) == 0) {
                const Floats other = load(&out[at + half]);
                store(hn::Add(own, other), &out[at]);
                store(hn::Sub(own, other), &out[at + half]);
            }
        }
    }
}

void rotate(Pairing pairing, std::span<const float> x, std::span<const float> turns, std::span<float> out) {
    const size_t pairs = turns.size() / 2;
    for (size_t at = 0; at < pairs; at += kLanes) {
        const size_t count = std::min(kLanes, pairs - at);
        // Adjacent pairs fill two vectors in a row; `count` of them may end in the first.
        const bool adjacent = pairing == Pairing::adjacent;
        const size_t low_at = adjacent ? 2 * at : at;
        const size_t low_count = adjacent ? std::min(kLanes, 2 * count) : count;
        const size_t high_at = adjacent ? low_at + low_count : pairs + at;
        const size_t high_count = 2 * count - low_count;

        const Floats low = load(x.data() + low_at, low_count);
        const Floats high = load(x.data() + high_at, high_count);
        const Floats a = adjacent ? hn::ConcatEven(kF32, high, low) : low;
        const Floats b = adjacent ? hn::ConcatOdd(kF32, high, low) : high;
        const Floats cos = load(turns.data() + at, count);
        const Floats sin = load(turns.data() + pairs + at, count);
        const Floats first = hn::NegMulAdd(b, sin, hn::Mul(a, cos));
        const Floats second = hn::MulAdd(b, cos, hn::Mul(a, sin));
        store(adjacent ? hn::InterleaveWholeLower(kF32, first, second) : first, out.data() + low_at,
              low_count);
        store(adjacent ? hn::InterleaveWholeUpper(kF32, first, second) : second, out.data() + high_at,
              high_count);
    }
    if (x.data() != out.data()) std::ranges::copy(x.subspan(turns.size()), out.subspan(turns.size()).begin());
}

}  // namespace reprise::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reprise::kernels {

HWY_EXPORT(combine);
HWY_EXPORT(scale);
HWY_EXPORT(narrow);
HWY_EXPORT(widen);
HWY_EXPORT(normalize);
HWY_EXPORT(activate);
HWY_EXPORT(clamped_swiglu);
HWY_EXPORT(xielu);
HWY_EXPORT(sum);
HWY_EXPORT(softmax);
HWY_EXPORT(hadamard);
HWY_EXPORT(rotate);

void combine(Arithmetic op, std::span<const float> a, std::span<const float> b, std::span<float> out) {
    assert(a.size() == out.size() && (b.size() == out.size() || b.size() == 1));
    HWY_DYNAMIC_DISPATCH(combine)(op, a, b, out);
}

void scale(std::span<const float> x, float factor, float bias, std::span<float> out) {
    assert(x.size() == out.size());
    HWY_DYNAMIC_DISPATCH(scale)(x, factor, bias, out);
}

void narrow(std::span<const float> x, std::span<uint16_t> out) {
    assert(x.size() == out.size());
    HWY_DYNAMIC_DISPATCH(narrow)(x, out);
}

void widen(std::span<const uint16_t> halves, std::span<float> out) {
    assert(halves.size() == out.size());
    HWY_DYNAMIC_DISPATCH(widen)(halves, out);
}

void normalize(Norm norm, std::span<const float> x, float epsilon, std::span<float> out) {
    assert(x.size() == out.size());
    HWY_DYNAMIC_DISPATCH(normalize)(norm, x, epsilon, out);
}

void activate(Activation f, std::span<const float> x, std::span<const float> factor, std::span<float> out) {
    assert(x.size() == out.size() && (factor.empty() || factor.size() == out.size()));
    HWY_DYNAMIC_DISPATCH(activate)(f, x, factor, out);
}

void clamped_swiglu(std::span<const float> x, std::span<const float> factor, float steepness, float limit,
                    std::span<float> out) {
    assert(x.size() == out.size() && factor.size() == out.size());
    HWY_DYNAMIC_DISPATCH(clamped_swiglu)(x, factor, steepness, limit, out);
}

void xielu(const Xielu& parameters, std::span<const float> x, std::span<float> out) {
    assert(x.size() == out.size());
    HWY_DYNAMIC_DISPATCH(xielu)(parameters, x, out);
}

float sum(std::span<const float> x) {
    return HWY_DYNAMIC_DISPATCH(sum)(x);
}

void softmax(std::span<const float> x, std::optional<float> sink, std::span<float> out) {
    assert(x.size() == out.size());
    HWY_DYNAMIC_DISPATCH(softmax)(x, sink, out);
}

void hadamard(std::span<const float> x, std::span<float> out) {
    assert(x.size() == out.size() && std::has_single_bit(x.size()) && x.size() >= 16);
    HWY_DYNAMIC_DISPATCH(hadamard)(x, out);
}

void rotate(Pairing pairing, std::span<const float> x, std::span<const float> turns, std::span<float> out) {
    assert(x.size() == out.size() && turns.size() <= x.size());
    HWY_DYNAMIC_DISPATCH(rotate)(pairing, x, turns, out);
}

}  // namespace reprise::kernels
#endif
