#include "model/llama/known_architectures.h"

#include <fmt/format.h>
#include <ggml-cpp.h>
#include <llama-cpp.h>

#include <string>

#include "model/llama/backend.h"

namespace reprise::model {

// llama.cpp has no public list. So it is given a model that has nothing but an architecture, which is the
// first thing that it checks, and the reason for its refusal is the answer.
bool knows_architecture(std::string_view name) {
    init_llama();
    const gguf_context_ptr metadata(gguf_init_empty());
    gguf_set_val_str(metadata.get(), "general.architecture", std::string(name).c_str());
    ggml_backend_dev_t no_devices = nullptr;
    llama_model_params parameters = llama_model_default_params();
    parameters.devices = &no_devices;
    take_llama_error();
    const llama_model_ptr model(llama_model_init_from_user(metadata.get(), nullptr, nullptr, parameters));
    return classify_load_error(take_llama_error()) != LoadFailure::unknown_architecture;
}

bool is_encoder_architecture(std::string_view name) {
    return name == "gemma-embedding" || name == "llama-embed" || name == "t5encoder";
}

Error unknown_architecture(std::string_view model, std::string_view name) {
    return {
        ErrorKind::unsupported,
        fmt::format("the model {} has the architecture {:?}, which this build of llama.cpp does not know: "
                    "install a newer llama.cpp, and build Reprise with REPRISE_LLAMA_PREFIX set to its "
                    "folder (see docs/install.md)",
                    model, name)};
}

}  // namespace reprise::model
