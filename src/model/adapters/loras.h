#pragma once

#include <llama-cpp.h>

#include <map>
#include <span>
#include <vector>

#include "base/cache_scope.h"
#include "model/adapters/adapters.h"
#include "model/model.h"

namespace reprise::model {

/// LoRA adapters in llama.cpp's memory. They must outlive the contexts that they are applied to.
class Loras {
public:
    /// Throws an Error that says what is wrong with a file, or that it was made for another model.
    Loras(const Model& model, std::span<const ScaledFile> files);

    /// In the order of the files.
    [[nodiscard]] const std::vector<Adapter>& adapters() const { return adapters_; }

    /// Has `context` compute with `set`, whose members must be among these. A change makes llama.cpp
    /// plan its graphs again, which takes about as long as a token.
    void apply(const AdapterSet& set, llama_context* context) const;

private:
    [[nodiscard]] llama_adapter_lora_ptr load_in_own_bucket(const Model& model, const PinnedFile& lora) const;

    std::vector<Adapter> adapters_;
    std::map<Key, llama_adapter_lora_ptr> handles_;
};

}  // namespace reprise::model
