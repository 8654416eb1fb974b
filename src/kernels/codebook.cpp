#include "kernels/codebook.h"

#include <algorithm>
#include <atomic>
#include <cassert>
#include <cmath>
#include <mutex>
#include <vector>

namespace reprise::kernels {
namespace {

std::array<std::atomic<bool>, kWeightTypeNames.size()> is_learned;

/// Where a file's block has the high bits of its first index.
constexpr size_t high_bits_at(WeightType type) {
    if (type == WeightType::iq1_m) return 32;
    if (type == WeightType::iq1_s) return 34;
    return codebook_layout(type).signs == Signs::parity ? 3 : 66;
}

/// The whole numbers of all entries. They come from blocks that have a scale of 1, no sign bit set, and the
/// entry's index first.
template <WeightType kType>
std::vector<int> read_entries(Dequantize dequantize) {
    constexpr CodebookLayout kLayout = codebook_layout(kType);
    constexpr bool kIsScaleScattered = block_layout(kType).halves == 0;
    alignas(8) std::array<uint8_t, block_layout(kType).bytes()> block{};
    if constexpr (kIsScaleScattered) {  // 1 is 0x3C00, and each of the last four halves has a nibble of it.
        block[53] = 0xC0;
        block[55] = 0x30;
    } else {
        block[1] = 0x3C;
    }
    std::vector<int> numbers;
    std::array<float, block_layout(kType).columns> weights{};
    for (size_t index = 0; index < kLayout.entries(); ++index) {
        block[kIsScaleScattered ? 0 : 2] = static_cast<uint8_t>(index);
        block[high_bits_at(kType)] = static_cast<uint8_t>(index >> 8);
        dequantize(block.data(), weights.data(), weights.size());
        for (size_t i = 0; i < kLayout.group; ++i)
            numbers.push_back(static_cast<int>(std::lround(weights[i] / kLayout.unit)));
    }
    return numbers;
}

template <WeightType kType>
void learn(Dequantize dequantize) {
    constexpr CodebookLayout kLayout = codebook_layout(kType);
    constexpr size_t kCodes = kLayout.group == 8 ? 4 : 8;
    const std::vector<int> numbers = read_entries<kType>(dequantize);
    std::vector<int> levels;
    for (const int number : numbers) {
        if (!std::ranges::contains(levels, number)) levels.push_back(number);
    }
    std::ranges::sort(levels);
    assert(levels.size() <= kCodes && levels.back() == kLayout.largest);

    auto& codebook = codebook_of<kType>();
    for (size_t i = 0; i < numbers.size(); ++i) {
        const size_t column = i % kLayout.group;
        const auto code = static_cast<uint32_t>(std::ranges::find(levels, numbers[i]) - levels.begin());
        codebook.entries[i / kLayout.group] |= code << (column % 2 * 8 + column / 2 % 2 * 4 + column / 4 * 2);
    }
    for (size_t index = 0; index < kLayout.entries(); ++index) {
        codebook.bytes[0][index] = static_cast<uint8_t>(codebook.entries[index]);
        codebook.bytes[1][index] = static_cast<uint8_t>(codebook.entries[index] >> 8);
        codebook.doubled[index] = codebook.entries[index] * 0x00010001U;
    }
    // A code of two bits arrives with a bit of its neighbour, so its values repeat.
    levels.resize(kCodes);
    for (size_t code = 0; code < 8; ++code) {
        const int level = levels[code % kCodes];
        codebook.values[code] = static_cast<int8_t>(level);
        codebook.values[8 + code] = static_cast<int8_t>(kLayout.signs == Signs::offset ? level - 2 : -level);
    }
}

}  // namespace

void learn_codebook(WeightType type, Dequantize dequantize) {
    static std::mutex mutex;
    const std::scoped_lock lock(mutex);
    if (is_ready(type)) return;
    with_type(type, [&]<WeightType kType>() {
        if constexpr (has_codebook(kType)) learn<kType>(dequantize);
    });
    is_learned.at(static_cast<size_t>(type)) = true;
}

bool is_ready(WeightType type) {
    return !has_codebook(type) || is_learned.at(static_cast<size_t>(type));
}

}  // namespace reprise::kernels
