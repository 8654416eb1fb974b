#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "documents/library.h"
#include "engine/chat_template.h"
#include "engine/model.h"
#include "engine/sampling.h"
#include "scheduler/service.h"

namespace reprise::scheduler {
class EmbeddingQueue;
}

namespace reprise::api {

/// The seed that stands for a random one, as in `llama-server`.
inline constexpr uint32_t kRandomSeed = 0xFFFFFFFF;

/// What a request gets where it does not say.
struct Defaults {
    engine::Sampling sampling;
    std::optional<size_t> max_tokens;
    bool shifts_context = false;
    std::optional<size_t> kept_tokens = 0;  ///< By a shift. If absent, the whole prompt.
    int32_t embedding_norm = 2;             ///< As engine::normalize takes it.
};

/// What the routes answer from. Each part may be used by many threads at once.
struct Backend {
    const engine::Model& model;
    const engine::ChatTemplate& chat_template;
    scheduler::Service& scheduler;
    scheduler::EmbeddingQueue* embeddings = nullptr;  ///< Null unless the server was started for them.
    documents::Library& documents;
    std::string model_name;
    Defaults defaults;
    std::filesystem::path slot_folder;  ///< Empty if slots may not be saved, restored or erased.
    bool serves_metrics = false;
};

}  // namespace reprise::api
