#pragma once

#include <ggml.h>

#include <optional>

#include "kernels/codebook.h"

namespace reprise::executor {

/// The kernels' name for `type`, or null if it has no tuned kernel. The kernels are then ready to run on it.
inline std::optional<kernels::WeightType> tuned_weight_type(ggml_type type) {
    const std::optional<kernels::WeightType> tuned = kernels::weight_type_named(ggml_type_name(type));
    if (tuned) kernels::learn_codebook(*tuned, ggml_get_type_traits(type)->to_float);
    return tuned;
}

}  // namespace reprise::executor
