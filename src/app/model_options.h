#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "app/model_choice.h"
#include "app/models/modelfile.h"
#include "app/runtime.h"
#include "chat/template.h"
#include "hub/hub.h"
#include "model/load_options.h"
#include "model/placement.h"
#include "sampling/params.h"
#include "scheduler/request.h"

namespace reprise::app {

/// The settings of a request that does not give its own.
struct RequestDefaults {
    sampling::SamplingParams sampling;
    scheduler::SpeculativeOptions speculation;
    std::optional<size_t> max_tokens;
    std::vector<std::string> stop;
    bool uses_cache = true;
    bool shifts_context = false;
    /// The leading tokens that a context shift keeps. If absent, it keeps the whole prompt.
    std::optional<size_t> kept_tokens = 0;
    int32_t embedding_norm = 2;  ///< See engine::normalize.

    size_t infill_tokens = 2048;  ///< The most tokens of prefix and suffix in a fill-in-the-middle prompt.
    bool infills_suffix_first = false;

    std::shared_ptr<const Modelfile> modelfile;  ///< Null unless the model is Ollama's.

    std::map<std::string, std::string> template_variables;  ///< Each value is JSON text.
    bool extracts_reasoning = true;
    bool sorts_tools = false;
    bool prefills = true;                ///< Whether to continue a last message that is the assistant's.
    bool shows_prompts = false;          ///< Whether replies include the rendered prompt, for debugging.
    std::chrono::seconds heartbeat{10};  ///< The longest pause between a stream's events. Zero is no limit.
};

/// How requests may give images.
struct ImageOptions {
    std::string marker = "<__media__>";  ///< Stands for an image in a `prompt_string`.
    bool fetches_urls = false;
    std::chrono::seconds url_timeout{10};
    std::filesystem::path folder;  ///< The root of file:// URLs. Empty if they are refused.
};

struct DraftOptions {
    std::optional<ModelChoice> model;
    model::Placement placement;  ///< What is absent follows the target model's.
};

/// --fit: chooses what the other flags leave open from the memory that is free.
struct FitOptions {
    static constexpr uint64_t kDefaultMarginMib = 1024;

    bool is_on = true;
    std::vector<uint64_t> margins_mib;  ///< --fit-target: what to leave free on each GPU. One stands for all.
    size_t min_context = 4096;          ///< --fit-ctx.

    // What the user has settled, though the flag's value does not show it.
    bool keeps_trained_context = false;  ///< -c 0.
    bool moves_experts = true;
    bool moves_projector = true;

    /// Whether spare memory should go to the context of further slots.
    bool serves_many = true;
};

/// Everything that decides how one model is loaded and served.
struct ModelOptions {
    std::optional<ModelChoice> model;  ///< If absent, the one that last ran on the store.
    bool offline = false;
    /// Called when a download or import may begin. Returns the callback for its progress.
    std::function<std::function<void(const hub::HubProgress&)>()> watch_download;

    std::string alias;  ///< The first of `aliases`, which replies use as the model's name.
    std::set<std::string> aliases;
    std::set<std::string> tags;

    chat::ChatTemplate::Options chat;  ///< An empty source means the model's own template.
    model::Placement placement{.allows_gpu = true};
    FitOptions fit;
    model::LoadOptions loading;
    DraftOptions draft;
    bool uses_projector = true;
    ImageOptions images;
    RuntimeOptions runtime;
    RequestDefaults defaults;
    bool speculates_by_default = true;  ///< False if the user chose a kind of speculation, or none.
    KvFlags kv_flags;  ///< Those that `runtime` was made from, to be remembered with the store.

    /// Hashes the files while loading, even without a disk cache. Slot files and waking from sleep need the
    /// hashes later, when the files may have changed.
    bool hashes_files = false;
};

}  // namespace reprise::app
