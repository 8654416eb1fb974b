#pragma once

#include <llama-cpp.h>

#include <list>
#include <map>
#include <span>
#include <vector>

#include "base/cache_scope.h"
#include "model/adapters/adapters.h"
#include "model/llama/lora_merge.h"
#include "model/model.h"

namespace reprise::model {

/// Owns the loaded LoRA adapters. It must outlive the contexts that they are applied to, and the model must
/// outlive it.
class Loras {
public:
    /// Throws an Error that says what is wrong with a file, or that it was made for another model.
    Loras(const Model& model, std::span<const ScaledFile> files);

    /// In the order of the files.
    [[nodiscard]] const std::vector<Adapter>& adapters() const { return adapters_; }

    /// Makes `context` compute with `set`, whose members must be among these. Use it for one context at a
    /// time.
    ///
    /// A change of set makes llama.cpp rebuild its graphs, which takes about as long as decoding a token. A
    /// set of more than kMaxUnmergedAdapters is merged first, unless it was used recently. Throws Error if
    /// that fails.
    void apply(const AdapterSet& set, llama_context* context);

private:
    struct Loaded {
        llama_adapter_lora_ptr handle;
        LoraWeights weights;  ///< Empty if too few adapters are loaded for any set to be merged.
    };

    struct Merged {
        AdapterSet set;
        llama_adapter_lora_ptr handle;
    };

    llama_adapter_lora* merged_handle(const AdapterSet& set);

    const Model& model_;
    std::vector<Adapter> adapters_;
    std::map<Key, Loaded> loaded_;
    std::list<Merged> merged_;  ///< Most recently used first.
};

}  // namespace reprise::model
