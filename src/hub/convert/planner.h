#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "hub/convert/plan.h"
#include "hub/convert/quantization.h"

namespace reprise::hub {

/// Moves tensors from a checkpoint to a plan, and throws for one that is missing or of another shape.
/// Names are given without ".weight" or ".bias".
class Planner {
public:
    /// `origin` names the checkpoint in messages, and must outlive this.
    Planner(StoredTensors stored, const Quantization& quantization, std::string_view origin);

    struct Linear {
        uint64_t rows, columns;
        bool has_bias = false;
        MatrixRole role;
        size_t rotary_rows = 0;
    };

    [[nodiscard]] bool has(const std::string& from) const { return stored_.contains(from + ".weight"); }

    void norm(const std::string& from, const std::string& to, uint64_t size, bool has_bias = false);
    void linear(const std::string& from, const std::string& to, const Linear& linear);

    /// Throws for a tensor that is left over: a part of the model that the GGUF file would silently lack.
    std::vector<PlannedTensor> finish(std::string_view architecture) &&;

private:
    StoredTensor take(const std::string& name, const std::vector<uint64_t>& shape);

    StoredTensors stored_;
    Quantization quantization_;
    std::string_view origin_;
    std::vector<PlannedTensor> planned_;
};

}  // namespace reprise::hub
