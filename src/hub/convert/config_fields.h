#pragma once

#include <cstdint>

#include "hub/json.h"

/// Readers of the fields that every architecture's config.json has. Each throws an Error that names the
/// field.
namespace reprise::hub {

inline constexpr uint32_t kMaxLayers = 512;  // The library's limit.

/// A whole number from 1 to `limit`.
uint32_t size(const JsonField& field, uint32_t limit = 1U << 24U);
uint32_t size_or(const JsonField& field, uint32_t absent);

double positive(const JsonField& field);
float positive_or(const JsonField& field, float absent);

/// Refuses weights that are quantized already.
void require_plain_weights(const JsonField& config);

}  // namespace reprise::hub
