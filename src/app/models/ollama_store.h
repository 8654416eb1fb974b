#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "app/models/modelfile.h"

namespace reprise::app {

/// A model that Ollama has pulled or created.
struct OllamaModel {
    std::string name;            ///< As Ollama lists it, always with a tag.
    std::filesystem::path file;  ///< Its GGUF file. Empty if it has none.

    /// The flags of `serve` that stand for its layers: each one's long name without dashes, and its value. A
    /// name may repeat.
    std::vector<std::pair<std::string, std::string>> flags;

    std::string problem;                         ///< If not empty, why it cannot be served.
    std::shared_ptr<const Modelfile> modelfile;  ///< Never null.
};

/// The models in $OLLAMA_MODELS, or else in the user's store and the Linux service's, in order of name. It
/// writes nothing, and does not throw for what it finds there.
std::vector<OllamaModel> find_ollama_models();

}  // namespace reprise::app
