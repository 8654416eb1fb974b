#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "model/adapters/adapters.h"
#include "model/model.h"

struct llama_context;

namespace reprise::model {

/// The sum of the control vectors: a direction to add to the output of each layer but the first.
class ControlVector {
public:
    /// Throws an Error that says what is wrong with a file, or that it was made for another model.
    ControlVector(const Model& model, const AdapterOptions& options);

    /// Identifies the summed vector in EngineTraits::settings. Empty if it has no effect.
    [[nodiscard]] std::string identity() const;

    void apply(llama_context* context) const;

private:
    void add(const Model& model, const ScaledFile& file, size_t first_layer, size_t last_layer);

    size_t width_;
    size_t layers_;
    std::vector<float> directions_;  ///< From layer 1 on. Empty if all are zero.
};

}  // namespace reprise::model
