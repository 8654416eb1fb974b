#pragma once

#include <memory>

#include "app/models/model_manager.h"
#include "model/gguf_summary.h"

namespace reprise::app {

/// What a model is, and what it can serve under its flags. One that is not on this machine yet claims
/// nothing.
struct ModelFacts {
    std::filesystem::path path;                      ///< Of its GGUF file. Empty if it has none yet.
    std::shared_ptr<const model::GgufSummary> file;  ///< Never null.
    bool generates = false;
    bool embeds = false;
    bool reranks = false;
    bool takes_images = false;
};

/// Loads nothing, and does not throw. Any thread may call.
ModelFacts facts_of(const ModelListing& listing);

}  // namespace reprise::app
