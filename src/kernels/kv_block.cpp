#include "kernels/kv_block.h"

#include <algorithm>
#include <cassert>
#include <cmath>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/kv_block.cpp"
#include <hwy/foreach_target.h>

#include "kernels/gemm-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::kernels::HWY_NAMESPACE {
namespace {

using Half = hwy::float16_t;
using Side = BlockForm::Side;

constexpr size_t kGroup = 32;  // Elements that share a scale.
constexpr float kLargestHalf = 65504;

/// Puts a token's `items` from index `first` on, where the token has `total` of them in this strip.
template <class T>
HWY_INLINE void put(Side side, std::span<const T> items, size_t first, size_t total, size_t slot,
                    std::byte* strip) {
    T* cells = reinterpret_cast<T*>(strip);
    if (side == Side::value) {
        std::ranges::copy(items, cells + slot * total + first);
    } else {
        for (size_t i = 0; i < items.size(); ++i) cells[(first + i) * kPageTokens + slot] = items[i];
    }
}

void write_halves(const BlockForm& form, std::span<const float> head, std::byte* block, size_t slot) {
    const size_t total = form.padded_size();
    for (size_t first = 0; first < total; first += kLanes) {
        const size_t at = std::min(first, head.size());
        Half halves[kLanes];
        hn::StoreU(hn::DemoteTo(kF16, load(head.data() + at, head.size() - at)), kF16, halves);
        put<Half>(form.side, {halves, std::min(kLanes, total - first)}, first, total, slot, block);
    }
}

// Q8_0 spans -127 to 127. Q4_0 spans -8 to 7, so the sign of its scale makes the extreme value -8.
void write_quants(const BlockForm& form, std::span<const float> head, std::byte* block, size_t slot) {
    const bool is_q8 = form.type == KvType::q8_0;
    const size_t groups = head.size() / kGroup;
    const size_t group_bytes = is_q8 ? kGroup : kGroup / 2;
    std::byte* scales = block + form.strips()[0].bytes();
    for (size_t group = 0; group < groups; ++group) {
        const auto values = head.subspan(group * kGroup, kGroup);
        const float extreme = *std::ranges::max_element(values, {}, [](float x) { return std::abs(x); });
        const float scale = is_q8 ? std::abs(extreme) / 127 : extreme / -8;
        const Floats inverse = splat(std::abs(scale) > 1e-30F ? 1 / scale : 0.0F);
        int32_t quants[kGroup];
        for (size_t at = 0; at < kGroup; at += kLanes) {
            hn::StoreU(hn::NearestInt(hn::Mul(load(&values[at]), inverse)), kI32, quants + at);
        }
        const auto nibble = [&](size_t i) { return static_cast<uint32_t>(std::clamp(quants[i], -8, 7) + 8); };
        uint8_t bytes[kGroup];
        for (size_t i = 0; i < group_bytes; ++i) {
            bytes[i] = static_cast<uint8_t>(is_q8 ? static_cast<uint32_t>(quants[i])
                                                  : nibble(i) | nibble(i + 16) << 4U);
        }
        const Half rounded = hwy::F16FromF32(scale);
        put<uint8_t>(form.side, {bytes, group_bytes}, group * group_bytes, groups * group_bytes, slot, block);
        put<Half>(form.side, {&rounded, 1}, group, groups, slot, scales);
    }
}

/// The whole numbers of element `element` of a group, where consecutive bytes are `stride` apart.
template <KvType kType>
HWY_INLINE Floats read_quants(const std::byte* group, size_t element, size_t stride) {
    if constexpr (kType == KvType::q8_0) {
        const auto* bytes = reinterpret_cast<const int8_t*>(group) + element * stride;
        return hn::ConvertTo(kF32, hn::PromoteTo(kI32, hn::LoadU(hn::Rebind<int8_t, FloatTag>(), bytes)));
    } else {
        const auto* bytes = reinterpret_cast<const uint8_t*>(group) + element % 16 * stride;
        const Ints both = hn::PromoteTo(kI32, hn::LoadU(hn::Rebind<uint8_t, FloatTag>(), bytes));
        const Ints nibbles = element < 16 ? hn::And(both, hn::Set(kI32, 15)) : hn::ShiftRight<4>(both);
        return hn::ConvertTo(kF32, hn::Sub(nibbles, hn::Set(kI32, 8)));
    }
}

constexpr size_t group_bytes(KvType type) {
    return type == KvType::q8_0 ? kGroup : kGroup / 2;
}

template <KvType kType>
void expand_value_quants(const BlockForm& form, const std::byte* block, std::span<float> out) {
    const auto* scales = reinterpret_cast<const Half*>(block + form.strips()[0].bytes());
    for (size_t group = 0; group < out.size() / kGroup; ++group) {
        const Floats scale = hn::PromoteTo(kF32, hn::Set(kF16, scales[group]));
        REPRISE_UNROLLED
        for (size_t element = 0; element < kGroup; element += kLanes) {
            store(hn::Mul(read_quants<kType>(block + group * group_bytes(kType), element, 1), scale),
                  &out[group * kGroup + element]);
        }
    }
}

template <KvType kType>
void expand_key_quants(const BlockForm& form, const std::byte* block, size_t first, std::span<float> out) {
    const auto* scales = reinterpret_cast<const Half*>(block + form.strips()[0].bytes());
    for (size_t done = 0; done < out.size() / kPageTokens; done += kGroup) {
        const size_t group = (first + done) / kGroup;
        for (size_t slot = 0; slot < kPageTokens; slot += kLanes) {
            const Floats scale = load(scales + group * kPageTokens + slot);
            const std::byte* bytes = block + group * group_bytes(kType) * kPageTokens + slot;
            for (size_t element = 0; element < kGroup; ++element) {
                store(hn::Mul(read_quants<kType>(bytes, element, kPageTokens), scale),
                      &out[(done + element) * kPageTokens + slot]);
            }
        }
    }
}

}  // namespace

bool write_cell(const BlockForm& form, std::span<const float> head, std::byte* block, size_t slot) {
    form.type == KvType::f16 ? write_halves(form, head, block, slot) : write_quants(form, head, block, slot);
    for (size_t at = 0; at < head.size(); at += kLanes) {
        if (!hn::AllTrue(kF32, hn::Le(hn::Abs(load(&head[at], head.size() - at)), splat(kLargestHalf))))
            return false;
    }
    return true;
}

void expand_keys(const BlockForm& form, const std::byte* block, size_t first, std::span<float> out) {
    switch (form.type) {
        case KvType::f16:
            return widen(reinterpret_cast<const Half*>(block) + first * kPageTokens, out.size(), out.data());
        case KvType::q8_0: return expand_key_quants<KvType::q8_0>(form, block, first, out);
        case KvType::q4_0: return expand_key_quants<KvType::q4_0>(form, block, first, out);
    }
}

void expand_block(const BlockForm& form, const std::byte* block, std::span<float> out) {
    if (form.side == Side::key) return HWY_NAMESPACE::expand_keys(form, block, 0, out);
    switch (form.type) {
        case KvType::f16: return widen(reinterpret_cast<const Half*>(block), out.size(), out.data());
        case KvType::q8_0: return expand_value_quants<KvType::q8_0>(form, block, out);
        case KvType::q4_0: return expand_value_quants<KvType::q4_0>(form, block, out);
    }
}

}  // namespace reprise::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reprise::kernels {

HWY_EXPORT(write_cell);
HWY_EXPORT(expand_block);
HWY_EXPORT(expand_keys);

std::array<Strip, 2> BlockForm::strips() const {
    const auto strip = [&](size_t items, size_t item_bytes) {
        return side == Side::key ? Strip{.lines = items, .cell_bytes = item_bytes}
                                 : Strip{.lines = 1, .cell_bytes = items * item_bytes};
    };
    if (type == KvType::f16) return {strip(padded_size(), 2), Strip{}};
    return {strip(type == KvType::q8_0 ? size : size / 2, 1), strip(size / 32, 2)};
}

bool write_cell(const BlockForm& form, std::span<const float> head, std::byte* block, size_t slot) {
    assert(head.size() == form.size && slot < kPageTokens);
    return HWY_DYNAMIC_DISPATCH(write_cell)(form, head, block, slot);
}

void expand_block(const BlockForm& form, const std::byte* block, std::span<float> out) {
    assert(out.size() == kPageTokens * form.padded_size());
    HWY_DYNAMIC_DISPATCH(expand_block)(form, block, out);
}

void expand_keys(const BlockForm& form, const std::byte* block, size_t first, std::span<float> out) {
    assert(form.side == BlockForm::Side::key && first * kPageTokens + out.size() <= form.size * kPageTokens);
    HWY_DYNAMIC_DISPATCH(expand_keys)(form, block, first, out);
}

}  // namespace reprise::kernels
#endif
