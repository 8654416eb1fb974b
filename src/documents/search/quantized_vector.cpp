#include "documents/search/quantized_vector.h"

#include <algorithm>
#include <cassert>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "base/os/mapped_memory.h"

namespace reprise::documents {
namespace {

/// The bytes are padded to whole blocks, because the compiler vectorizes only a loop of known length.
constexpr size_t kVectorBlock = 64;

int32_t dot_of_bytes(std::span<const std::byte> a, std::span<const std::byte> b) {
    int32_t sum = 0;
    for (size_t block = 0; block < a.size(); block += kVectorBlock) {
        const auto* x = reinterpret_cast<const int8_t*>(a.data() + block);
        const auto* y = reinterpret_cast<const int8_t*>(b.data() + block);
        for (size_t i = 0; i < kVectorBlock; ++i) sum += x[i] * y[i];
    }
    return sum;
}

float scale_of_vector(std::span<const std::byte> vector) {
    float scale = 0;
    std::memcpy(&scale, vector.data(), sizeof scale);
    return scale;
}

}  // namespace

std::vector<std::byte> quantize_vector(std::span<const float> vector) {
    std::vector<std::byte> bytes(sizeof(float) + divide_up(vector.size(), kVectorBlock) * kVectorBlock);
    if (!std::ranges::all_of(vector, [](float number) { return std::isfinite(number); })) return bytes;
    float largest = 0;
    for (const float number : vector) largest = std::max(largest, std::abs(number));
    if (largest == 0) return bytes;

    const std::span<std::byte> numbers = std::span(bytes).subspan(sizeof(float));
    std::ranges::transform(vector, numbers.begin(), [largest](float number) {
        return static_cast<std::byte>(static_cast<int8_t>(std::lround(number / largest * INT8_MAX)));
    });
    const float scale = 1 / std::sqrt(static_cast<float>(dot_of_bytes(numbers, numbers)));
    std::memcpy(bytes.data(), &scale, sizeof scale);
    return bytes;
}

double cosine_of(std::span<const std::byte> a, std::span<const std::byte> b) {
    assert(a.size() == b.size());
    const double dot = dot_of_bytes(a.subspan(sizeof(float)), b.subspan(sizeof(float)));
    return dot * scale_of_vector(a) * scale_of_vector(b);
}

}  // namespace reprise::documents
