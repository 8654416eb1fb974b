#include "server/openai/dialect.h"

#include <nlohmann/json.hpp>

#include "server/reply_parts.h"

namespace reprise::server {
namespace {

/// A prompt counts once, however many answers it has. The timings are the first answer's.
void add_usage(Json& reply, const app::GenerationRequest& generation,
               std::span<const app::GenerationResult> answers, const model::Vocabulary& vocabulary) {
    size_t generated = 0;
    size_t prompt = 0;
    size_t cached = 0;
    for (const app::GenerationResult& answer : answers) generated += answer.summary.generated_tokens;
    for (size_t index = 0; index < answers.size(); index += generation.copies) {
        prompt += answers[index].prompt_tokens();
        cached += answers[index].summary.cached_tokens;
    }
    const Json timings = timings_json(answers.front().summary, generation.prompt(0), vocabulary);
    reply["usage"] = {{"completion_tokens", generated},
                      {"prompt_tokens", prompt},
                      {"total_tokens", prompt + generated},
                      {"prompt_tokens_details", {{"cached_tokens", cached}}},
                      {"prefix_cache", timings.at("cache")}};
    reply["timings"] = timings;
}

}  // namespace

OpenAiDialect::Options read_openai_options(const Field& body, const app::LoadedModel& loaded) {
    return {.model_name = loaded.name,
            .include_usage = body["stream_options"]["include_usage"].boolean_or(false),
            .shows_prompt = body["verbose"].boolean_or(loaded.defaults.shows_prompts)};
}

OpenAiDialect::OpenAiDialect(app::GenerationRequest generation, const model::Vocabulary& vocabulary,
                             Options options, std::string_view id_prefix, const char* object)
    : Dialect(std::move(generation)),
      vocabulary_(vocabulary),
      options_(std::move(options)),
      id_(new_id(id_prefix)),
      object_(object),
      created_(std::time(nullptr)) {}

const char* OpenAiDialect::finish_reason(const app::GenerationResult& answer) {
    return answer.is_cut_short() ? "length" : "stop";
}

Json OpenAiDialect::whole(Json choices, std::span<const app::GenerationResult> answers) const {
    Json reply = envelope(std::move(choices));
    add_usage(reply, generation(), answers, vocabulary_);
    if (options_.shows_prompt) reply["__verbose"]["prompt"] = vocabulary_.detokenize(generation().prompt(0));
    add_relaxed_keywords(reply, generation());
    return reply;
}

std::string OpenAiDialect::chunk(Json choice, const Json& extras, JsonWriter* writer) const {
    Json made = envelope(Json::array({std::move(choice)}));
    made.update(extras);
    return event(writer == nullptr ? to_text(made) : writer->text(made));
}

std::string OpenAiDialect::last_chunk(Json choice, size_t index, const app::GenerationResult& answer) const {
    Json extras = Json::object();
    if (!options_.include_usage)
        extras["timings"] = timings_json(answer.summary, generation().prompt(index), vocabulary_);
    add_relaxed_keywords(extras, generation());
    return chunk(std::move(choice), extras);
}

std::string OpenAiDialect::closing_events(std::span<const app::GenerationResult> answers) {
    return (options_.include_usage ? event(to_text(whole(Json::array(), answers))) : "") + event("[DONE]");
}

Json OpenAiDialect::envelope(Json choices) const {
    return {{"id", id_},
            {"object", object_},
            {"created", created_},
            {"model", options_.model_name},
            {"system_fingerprint", build_name()},
            {"choices", std::move(choices)}};
}

}  // namespace reprise::server
