#include "server/fields/generation.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>
#include <ranges>
#include <utility>

#include "app/chat_prompts.h"
#include "app/context_limit.h"
#include "model/adapters/adapters.h"
#include "server/fields/footprint.h"
#include "server/fields/image_prompts.h"
#include "server/fields/limits.h"
#include "server/fields/prompt_fields.h"
#include "server/fields/sampling_fields.h"
#include "server/fields/stored_texts.h"

namespace reprise::server {
namespace {

constexpr int64_t kMaxInt32 = std::numeric_limits<int32_t>::max();
constexpr size_t kLongestSalt = 256;

std::optional<size_t> read_slot(const Field& field, const app::LoadedModel& loaded) {
    const int64_t slot =
        field ? field.integer(-1, static_cast<int64_t>(loaded.scheduler.properties().slots) - 1) : -1;
    return slot < 0 ? std::nullopt : std::optional<size_t>(slot);
}

std::optional<size_t> read_shift(const Field& field, const app::LoadedModel& loaded) {
    std::optional<size_t> kept = loaded.defaults.kept_tokens;
    if (field)
        kept = field.integer(-1, kMaxInt32) < 0 ? std::nullopt : std::optional<size_t>(field.integer());
    if (!loaded.defaults.shifts_context) return std::nullopt;
    // The BOS that the model adds to every prompt stays as well.
    return kept ? *kept + loaded.model.vocabulary().tokenize_prompt("", {}).size() : scheduler::kWholePrompt;
}

}  // namespace

scheduler::Request read_settings(const Field& body, const app::LoadedModel& loaded) {
    const app::RequestDefaults& defaults = loaded.defaults;
    const model::Vocabulary& vocabulary = loaded.model.vocabulary();
    scheduler::Request request{.max_tokens = defaults.max_tokens,
                               .sampling = read_sampling(body, defaults.sampling, vocabulary),
                               .stop = body["stop"].is_blank() ? defaults.stop : read_phrases(body["stop"]),
                               .use_cache = body["cache_prompt"].boolean_or(defaults.uses_cache)};
    // A later name in this list overrides an earlier one, and -1 leaves the limit to the server.
    for (const char* name : {"max_tokens", "max_completion_tokens", "max_output_tokens", "n_predict"}) {
        if (const Field field = body[name]) {
            const int64_t limit = field.integer(-1);
            request.max_tokens =
                limit < 0 ? defaults.max_tokens : static_cast<size_t>(std::min(limit, kMaxInt32));
        }
    }
    if (const Field field = body["n_probs"]; field && field.integer(0, kMaxInt32) > 0) {
        request.top_logprobs = field.integer();
    }
    request.post_sampling_probs = body["post_sampling_probs"].boolean_or(false);
    if (const Field field = body["n_indent"]) request.min_indent = static_cast<size_t>(field.integer(0));
    if (const Field field = body["t_max_predict_ms"]; field && field.integer(-1) > 0)
        request.time_limit = std::chrono::milliseconds(std::min(field.integer(), kMaxInt32));
    request.preserved_tokens = read_preserved_tokens(body, vocabulary);
    request.speculation = read_speculation(body, defaults.speculation);
    if (const Field field = body["cache_salt"]) {
        if (field.string().size() > kLongestSalt)
            field.refuse(fmt::format("may have {} bytes at most", kLongestSalt));
        request.salt = field.string();
    }
    request.lora = read_scales(body["lora"]);
    request.slot = read_slot(body["id_slot"], loaded);
    request.shift_after = read_shift(body["n_keep"], loaded);
    return request;
}

app::GenerationRequest read_generation(const Field& body, std::vector<scheduler::Request> prompts,
                                       const app::LoadedModel& loaded) {
    const Field copies = body["n_cmpl"] ? body["n_cmpl"] : body["n"];
    const auto most = static_cast<int64_t>(kMaxAnswers / prompts.size());
    app::GenerationRequest generation{.prompts = std::move(prompts),
                                      .copies = copies ? static_cast<size_t>(copies.integer(1, most)) : 1,
                                      .stream = body["stream"].boolean_or(false),
                                      .streams_progress = body["return_progress"].boolean_or(false),
                                      .streams_timings = body["timings_per_token"].boolean_or(false)};
    limit_answers(generation, loaded);
    return generation;
}

app::GenerationRequest read_completion(const Field& body, const app::LoadedModel& loaded,
                                       documents::DocumentStore& store, const std::string& tenant) {
    scheduler::Request settings = read_settings(body, loaded);
    if (const Field field = body["logprobs"]; field && !field.is_false() && !settings.top_logprobs)
        settings.top_logprobs = field.integer(0, kMaxInt32);

    StoredTexts stored(store, tenant);
    const std::vector<chat::PromptDocument> documents = stored.fetch_all(body);
    const std::vector<Field> fields = list_prompts(body["prompt"], kMaxAnswers);
    if (fields.size() > 1)
        limit_settings(settings, fields.size(), loaded);  // Before the settings are copied.
    size_t tokens = 0;
    std::vector<scheduler::Request> prompts;
    const size_t context = loaded.scheduler.properties().context;
    const auto overflow = [&](size_t length) {
        if (documents.empty()) throw ContextOverflow(length, context);
        throw app::DocumentOverflow(ContextOverflow(length, context));
    };
    for (const Field& field : fields) {
        std::vector<std::string_view> texts = texts_of(field);
        for (const chat::PromptDocument& document : documents) texts.push_back(document.text);
        if (const auto excess = app::estimate_excess(loaded.model.vocabulary(), texts, context))
            overflow(*excess);
        scheduler::Request& request = prompts.emplace_back(settings);
        app::set_prompt(request, read_prompt_with_images(field, body["image_data"], documents, loaded));
        stored.stamp(request);
        // Do not tokenize an oversized document again for each prompt.
        if (request.prompt.size() >= context) overflow(request.prompt.size());
        limit_tokens(body["prompt"], tokens += request.prompt.size());
    }
    return read_generation(body, std::move(prompts), loaded);
}

namespace {

using scheduler::SpeculativeOptions;

void read_length(const Field& field, int64_t least, size_t& length) {
    if (field)
        length = static_cast<size_t>(std::min<int64_t>(field.integer(least), SpeculativeOptions::kLongest));
}

void read_types(const Field& field, SpeculativeOptions& speculation) {
    speculation.turn_off();
    for (const auto part : std::views::split(field.string(), ',')) {
        const std::string_view name(part);
        if (name == "none" || speculation.turn_on(name)) continue;
        field.refuse(name == scheduler::DraftModelOptions::kMtpName
                         ? "can be draft-mtp only if the server runs an MTP head: see --spec-type"
                         : fmt::format("must be {}", scheduler::kSpeculationNames));
    }
}

}  // namespace

SpeculativeOptions read_speculation(const Field& body, SpeculativeOptions speculation) {
    if (const Field field = body["speculative.type"]) read_types(field, speculation);
    read_length(body["speculative.n_max"], 0, speculation.draft.max_tokens);
    read_length(body["speculative.n_min"], 0, speculation.draft.min_tokens);
    if (const Field field = body["speculative.p_min"]) speculation.draft.min_probability = field.number(0, 1);
    for (scheduler::NgramOptions& lookup : speculation.ngram_variants) {
        read_length(body["speculative.n_max"], 0, lookup.max_tokens);
        read_length(body["speculative.ngram_size_n"], 1, lookup.ngram_size);
        read_length(body["speculative.ngram_size_m"], 1, lookup.max_tokens);
        read_length(body["speculative.ngram_min_hits"], 1, lookup.min_hits);
    }
    return speculation;
}

Json speculation_json(const SpeculativeOptions& speculation) {
    return {{"speculative.n_max", speculation.draft.max_tokens},
            {"speculative.n_min", speculation.draft.min_tokens},
            {"speculative.p_min", speculation.draft.min_probability}};
}

scheduler::LoraScales read_scales(const Field& list) {
    scheduler::LoraScales scales;
    if (!list) return scales;
    for (const Field& entry : list.elements()) {
        const Field scale = entry["scale"];
        scales[static_cast<size_t>(entry["id"].integer(0))] =
            scale ? scale.number(-model::kMaxAdapterScale, model::kMaxAdapterScale) : 0;
    }
    return scales;
}

Json scales_json(const scheduler::LoraScales& scales) {
    Json list = Json::array();
    for (const auto& [id, scale] : scales) list.push_back({{"id", id}, {"scale", scale}});
    return list;
}

}  // namespace reprise::server
