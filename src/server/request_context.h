#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <ctime>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "chat/template.h"
#include "documents/document_store.h"
#include "model/model.h"
#include "model/vision/projector.h"
#include "sampling/params.h"
#include "scheduler/service.h"
#include "server/fields/image_options.h"

namespace reprise::scheduler {
class EmbeddingQueue;
}

namespace reprise::disk {
class RequestLog;
}

namespace reprise::server {

class DocumentPrefixes;

/// The seed that stands for a random one, as in `llama-server`.
inline constexpr uint32_t kRandomSeed = 0xFFFFFFFF;

/// What a request gets where it does not say.
struct Defaults {
    sampling::SamplingParams sampling;
    scheduler::SpeculativeOptions speculation;
    std::optional<size_t> max_tokens;
    std::vector<std::string> stop;
    bool uses_cache = true;
    bool shifts_context = false;
    std::optional<size_t> kept_tokens = 0;  ///< By a shift. If absent, the whole prompt.
    int32_t embedding_norm = 2;             ///< As engine::normalize takes it.

    size_t infill_tokens = 2048;  ///< The most that /infill reads around its gap.
    bool infills_suffix_first = false;

    std::map<std::string, std::string> template_variables;  ///< Each value is JSON text.
    bool extracts_reasoning = true;
    bool prefills = true;                ///< Whether a last message that is the assistant's is continued.
    bool shows_prompts = false;          ///< In replies, for debugging.
    std::chrono::seconds heartbeat{10};  ///< The longest silence in a stream. Zero is no limit.
};

/// What the routes answer from. Each part may be used by many threads at once.
struct Backend {
    const model::Model& model;
    const chat::ChatTemplate& chat_template;
    scheduler::EngineClient& scheduler;
    scheduler::EmbeddingQueue* embeddings = nullptr;  ///< Null unless the server was started for them.
    documents::DocumentStore& documents;
    DocumentPrefixes& prefixes;
    disk::RequestLog& request_log;
    std::filesystem::path cache_folder;
    std::string model_name;
    Defaults defaults;
    std::filesystem::path slot_folder;  ///< Empty if slots may not be saved, restored or erased.
    bool serves_metrics = false;
    bool lists_slots = true;
    bool serves_page = false;
    std::set<std::string> aliases;  ///< If there are any, `model_name` is one.
    std::set<std::string> tags;
    bool is_sleeping = false;
    std::time_t started = std::time(nullptr);     ///< When the counters of /metrics were zero.
    const model::Projector* projector = nullptr;  ///< Null if the model takes no images.
    ImageOptions images;
};

}  // namespace reprise::server
