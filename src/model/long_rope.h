#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "model/model.h"

namespace reprise::model {

/// The frequency factors that a LongRoPE model uses with a context of this size: the long ones if it
/// exceeds the original training context, else the short ones. Empty for other models.
std::vector<float> long_rope_factors(const Model& model, size_t context);

/// What tells the two sets apart in a cache key.
std::string long_rope_identity(const std::vector<float>& factors);

}  // namespace reprise::model
