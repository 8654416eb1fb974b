#include <ctime>
#include <nlohmann/json.hpp>

#include "server/http/json.h"
#include "server/reply_parts.h"
#include "server/routes.h"

namespace reprise::server {

HttpResponse get_health(RequestContext& /*context*/, const HttpRequest& /*request*/) {
    return {.json = R"({"status":"ok"})"};
}

HttpResponse get_props(RequestContext& context, const HttpRequest& request) {
    const app::ModelStatus model = context.models.require("").status.value();
    const scheduler::Request plain{.max_tokens = model.defaults.max_tokens,
                                   .sampling = model.defaults.sampling};
    JsonWriter writer;
    return {.json = writer.text({
                {"default_generation_settings",
                 {{"params", settings_json(plain, /*stream=*/false, model.end_tokens, writer)},
                  {"n_ctx", model.engine.context}}},
                {"total_slots", model.engine.slots},
                {"model_alias", model.name},
                {"model_path", model.path.string()},
                {"modalities", {{"vision", model.takes_images}, {"audio", false}}},
                {"media_marker", model.media_marker},
                {"endpoint_slots", context.features.slots},
                {"endpoint_props", false},
                {"endpoint_metrics", context.features.metrics},
                {"ui", context.features.page},
                {"webui", context.features.page},
                {"chat_template", model.chat_template},
                {"bos_token", model.bos_token},
                {"eos_token", model.eos_token},
                {"build_info", build_name()},
                {"is_sleeping", model.is_sleeping},
                {"tenant", request.tenant},
                {"engine", model.engine.engine},
                {"exact", model.engine.exact},
                {"prefix_grid", model.engine.prefix_grid},
                {"promise", model.engine.promise()},
                {"checkpoint_step", model.engine.checkpoint_step},
                {"memory",
                 {{"limit", model.engine.memory_limit},
                  {"state", model.engine.state_budget},
                  {"idle_state", model.engine.ram_budget},
                  {"limits_context", model.engine.is_context_limited_by_memory}}},
            })};
}

HttpResponse get_models(RequestContext& context, const HttpRequest& /*request*/) {
    const app::ModelStatus model = context.models.require("").status.value();
    const Json meta = {{"vocab_type", model.vocabulary_type}, {"n_vocab", model.vocabulary_size},
                       {"n_ctx", model.engine.context},       {"n_ctx_train", model.trained_context},
                       {"n_embd", model.embedding_size},      {"n_params", model.parameter_count},
                       {"size", model.weight_bytes}};
    const Json for_openai = {
        {"id", model.name},
        {"aliases", model.aliases.empty() ? Json::array({model.name}) : Json(model.aliases)},
        {"tags", model.tags},
        {"status", {{"value", model.is_sleeping ? "sleeping" : "loaded"}}},
        {"object", "model"},
        {"created", std::time(nullptr)},
        {"owned_by", "reprise"},
        {"meta", meta}};
    // The list in Ollama's form. `llama-server` too leaves most of it empty.
    const Json details = {{"parent_model", ""},           {"format", "gguf"},
                          {"family", model.architecture}, {"families", Json::array({model.architecture})},
                          {"parameter_size", ""},         {"quantization_level", ""}};
    Json capabilities = Json::array({"completion"});
    if (model.takes_images) capabilities.push_back("multimodal");
    const Json for_ollama = {{"name", model.name}, {"model", model.name},   {"modified_at", ""},
                             {"size", ""},         {"digest", ""},          {"type", "model"},
                             {"description", ""},  {"tags", Json::array()}, {"capabilities", capabilities},
                             {"parameters", ""},   {"details", details}};
    return {.json = to_text({{"models", Json::array({for_ollama})},
                             {"object", "list"},
                             {"data", Json::array({for_openai})}})};
}

}  // namespace reprise::server
