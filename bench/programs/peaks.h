#pragma once

#include <cstddef>
#include <span>

// Loops that do nothing but keep one part of the machine busy. Each returns the work that it did.
namespace reprise::bench {

/// Reads `memory` once, and returns its size.
double read_bytes(std::span<const std::byte> memory);

/// Both count a multiply-add as two operations.
double multiply_floats();
double multiply_bytes();

}  // namespace reprise::bench
