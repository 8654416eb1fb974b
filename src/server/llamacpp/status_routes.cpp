#include <ctime>
#include <nlohmann/json.hpp>

#include "server/http/json.h"
#include "server/reply_parts.h"
#include "server/routes.h"

namespace reprise::server {

HttpResponse get_health(const Backend& /*backend*/, const HttpRequest& /*request*/) {
    return {.json = R"({"status":"ok"})"};
}

HttpResponse get_props(const Backend& backend, const HttpRequest& /*request*/) {
    const scheduler::EngineProperties properties = backend.scheduler.properties();
    const scheduler::Request plain{.max_tokens = backend.defaults.max_tokens,
                                   .sampling = backend.defaults.sampling};
    const auto spelling = [&](std::optional<Token> token) {
        return token ? backend.model.vocabulary().piece(*token, /*special=*/true) : "";
    };
    JsonWriter writer;
    return {.json = writer.text({
                {"default_generation_settings",
                 {{"params", settings_json(plain, /*stream=*/false, backend.model.vocabulary(), writer)},
                  {"n_ctx", properties.context}}},
                {"total_slots", properties.slots},
                {"model_alias", backend.model_name},
                {"model_path", backend.model.path().string()},
                {"modalities", {{"vision", backend.projector != nullptr}, {"audio", false}}},
                {"media_marker", backend.images.marker},
                {"endpoint_slots", backend.lists_slots},
                {"endpoint_props", false},
                {"endpoint_metrics", backend.serves_metrics},
                {"ui", backend.serves_page},
                {"webui", backend.serves_page},
                {"chat_template", backend.chat_template.source()},
                {"bos_token", spelling(backend.model.vocabulary().bos())},
                {"eos_token", spelling(backend.model.vocabulary().eos())},
                {"build_info", build_name()},
                {"is_sleeping", backend.is_sleeping},
                {"engine", properties.engine},
                {"exact", properties.exact},
                {"checkpoint_step", properties.checkpoint_step},
            })};
}

HttpResponse get_models(const Backend& backend, const HttpRequest& /*request*/) {
    const model::Model& model = backend.model;
    const Json meta = {{"vocab_type", model.vocabulary().type()},
                       {"n_vocab", model.vocabulary().size()},
                       {"n_ctx", backend.scheduler.properties().context},
                       {"n_ctx_train", model.trained_context()},
                       {"n_embd", model.embedding_size()},
                       {"n_params", model.parameter_count()},
                       {"size", model.weight_bytes()}};
    const Json for_openai = {
        {"id", backend.model_name},
        {"aliases", backend.aliases.empty() ? Json::array({backend.model_name}) : Json(backend.aliases)},
        {"tags", backend.tags},
        {"status", {{"value", backend.is_sleeping ? "sleeping" : "loaded"}}},
        {"object", "model"},
        {"created", std::time(nullptr)},
        {"owned_by", "reprise"},
        {"meta", meta}};
    // The list in Ollama's form. `llama-server` too leaves most of it empty.
    const Json details = {{"parent_model", ""},
                          {"format", "gguf"},
                          {"family", model.architecture()},
                          {"families", Json::array({model.architecture()})},
                          {"parameter_size", ""},
                          {"quantization_level", ""}};
    Json capabilities = Json::array({"completion"});
    if (backend.projector != nullptr) capabilities.push_back("multimodal");
    const Json for_ollama = {{"name", backend.model_name},
                             {"model", backend.model_name},
                             {"modified_at", ""},
                             {"size", ""},
                             {"digest", ""},
                             {"type", "model"},
                             {"description", ""},
                             {"tags", Json::array()},
                             {"capabilities", capabilities},
                             {"parameters", ""},
                             {"details", details}};
    return {.json = to_text({{"models", Json::array({for_ollama})},
                             {"object", "list"},
                             {"data", Json::array({for_openai})}})};
}

}  // namespace reprise::server
