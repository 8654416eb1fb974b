#pragma once

#include <cstddef>
#include <span>
#include <vector>

// The form in which the index keeps an embedding: a byte for each number, and one float of scale.
namespace reprise::documents {

/// A vector that has no direction, or is not finite, has a cosine of zero to all others.
std::vector<std::byte> quantize_vector(std::span<const float> vector);

/// Both must have the same size.
double cosine_of(std::span<const std::byte> a, std::span<const std::byte> b);

}  // namespace reprise::documents
