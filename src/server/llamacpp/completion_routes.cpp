#include <algorithm>
#include <nlohmann/json.hpp>
#include <ranges>
#include <utility>

#include "base/utf8.h"
#include "server/delivery.h"
#include "server/fields/generation.h"
#include "server/fields/limits.h"
#include "server/fields/prompt_fields.h"
#include "server/fields/sampling_fields.h"
#include "server/llamacpp/infill_request.h"
#include "server/openai/dialect.h"
#include "server/reply_parts.h"
#include "server/routes.h"

namespace reprise::server {
namespace {

const char* stop_type(scheduler::FinishReason stop) {
    if (stop == scheduler::FinishReason::end_token) return "eos";
    return stop == scheduler::FinishReason::stop_string ? "word" : "limit";
}

Tokens ids_of(std::span<const scheduler::OutputToken> tokens) {
    Tokens ids;
    for (const scheduler::OutputToken& token : tokens) ids.push_back(token.chosen.token);
    return ids;
}

Json piece_json(Token token, const model::Vocabulary& vocabulary) {
    const std::string piece = vocabulary.piece(token, /*special=*/true);
    return {{"id", token}, {"piece", utf8::is_valid(piece) ? Json(piece) : bytes_json(piece)}};
}

/// Picks the members of `reply` that `paths` name, such as "timings/prompt_n". With no paths, returns all of
/// it.
Json select(Json reply, std::span<const std::string> paths) {
    if (paths.empty()) return reply;
    Json selected = Json::object();
    for (const std::string& path : paths) {
        const Json* member = &reply;
        for (const auto part : std::views::split(path, '/')) {
            const std::string_view key(part);
            member = member != nullptr && member->contains(key) ? &member->at(key) : nullptr;
        }
        if (member != nullptr && member != &reply) selected[path] = *member;
    }
    return selected;
}

/// The replies of /completion.
class NativeDialect : public Dialect {
public:
    NativeDialect(app::GenerationRequest generation, const app::LoadedModel& loaded, const Field& body)
        : Dialect(std::move(generation)),
          loaded_(loaded),
          return_tokens_(body["return_tokens"].boolean_or(false)),
          paths_(read_phrases(body["response_fields"])) {}

    [[nodiscard]] Json reply(std::span<const app::GenerationResult> answers,
                             JsonWriter& writer) const override {
        const auto whole = [this, answers, &writer](size_t index) {
            const app::GenerationResult& answer = answers[index];
            Json reply = ending(index, answer, writer);
            reply["content"] = answer.text;
            if (return_tokens_) reply["tokens"] = ids_of(answer.tokens);
            add_logprobs(reply, answer.tokens, writer);
            return select(std::move(reply), paths_);
        };
        return answers.size() == 1 ? whole(0) : writer.array(answers.size(), whole);
    }

    std::string update_events(size_t index, const app::GenerationResult& so_far,
                              const Json& extras) override {
        if (so_far.tokens.empty() && extras.empty()) return {};
        const std::span newest = so_far.newest();
        Json chunk = {{"index", index},
                      {"content", so_far.newest_text()},
                      {"tokens", ids_of(newest)},
                      {"stop", false},
                      {"id_slot", so_far.summary.slot},
                      {"tokens_predicted", so_far.tokens.size()},
                      {"tokens_evaluated", generation().prompt(index).size()}};
        JsonWriter writer;
        add_logprobs(chunk, newest, writer);
        chunk.update(extras);
        return event(writer.text(chunk));
    }

    std::string ending_events(size_t index, const app::GenerationResult& answer) override {
        JsonWriter writer;
        return event(writer.text(select(ending(index, answer, writer), paths_)));
    }

    std::string heartbeat_event() override {
        return event(to_text({{"index", 0}, {"content", ""}, {"tokens", Json::array()}, {"stop", false}}));
    }

private:
    [[nodiscard]] Json ending(size_t index, const app::GenerationResult& answer, JsonWriter& writer) const {
        const scheduler::Request& request = generation().prompts[index / generation().copies];
        const scheduler::RequestSummary& summary = answer.summary;
        Json settings =
            settings_json(request, generation().stream, loaded_.model.vocabulary().end_tokens(), writer);
        if (const std::optional<uint32_t> seed = generation().seed(index)) settings["seed"] = *seed;
        Json reply = {
            {"index", index},
            {"content", ""},
            {"tokens", Json::array()},
            {"id_slot", summary.slot},
            {"stop", true},
            {"model", loaded_.name},
            {"tokens_predicted", summary.generated_tokens},
            {"tokens_evaluated", answer.prompt_tokens()},
            {"generation_settings", std::move(settings)},
            {"prompt", loaded_.model.vocabulary().detokenize(request.prompt)},
            {"has_new_line", answer.text.contains('\n')},
            {"truncated", summary.stop == scheduler::FinishReason::context_full || summary.was_shifted},
            {"stop_type", stop_type(summary.stop)},
            {"stopping_word", summary.stop_string},
            // The last generated token is never decoded, so it is not cached.
            {"tokens_cached", answer.prompt_tokens() + std::max(summary.generated_tokens, 1UZ) - 1},
            {"timings", timings_json(summary, request.prompt, loaded_.model.vocabulary())}};
        add_relaxed_keywords(reply, generation());
        return reply;
    }

    void add_logprobs(Json& reply, std::span<const scheduler::OutputToken> tokens, JsonWriter& writer) const {
        if (generation().wants_logprobs() && !tokens.empty()) {
            reply["completion_probabilities"] = logprobs_json(tokens, loaded_.model.vocabulary(), writer);
        }
    }

    const app::LoadedModel& loaded_;
    bool return_tokens_;
    std::vector<std::string> paths_;
};

}  // namespace

HttpResponse post_completion(RequestContext& context, const HttpRequest& request) {
    const Json json = parse_body(request.body);
    const Field body(json);
    const app::LoadedModel& loaded = context.model_for(body);
    app::GenerationRequest generation =
        read_completion(body, loaded, context.documents.store(), request.tenant);
    return generate(context, request, std::make_unique<NativeDialect>(std::move(generation), loaded, body));
}

HttpResponse post_text_completion(RequestContext& context, const HttpRequest& request) {
    const Json json = parse_body(request.body);
    const Field body(json);
    const app::LoadedModel& loaded = context.model_for(body);
    if (body["echo"].boolean_or(false)) body["echo"].refuse("is not supported: leave it out");
    if (!body["suffix"].is_blank()) body["suffix"].refuse("is not supported: leave it out");
    app::GenerationRequest generation =
        read_completion(body, loaded, context.documents.store(), request.tenant);
    if (const Field best_of = body["best_of"];
        best_of && std::cmp_greater(best_of.integer(1), generation.copies))
        best_of.refuse("is not supported: ask for `n` answers, and choose among them");
    return generate(context, request,
                    std::make_unique<OpenAiTextDialect>(std::move(generation), loaded.model.vocabulary(),
                                                        read_openai_options(body, loaded)));
}

HttpResponse post_infill(RequestContext& context, const HttpRequest& request) {
    const Json json = parse_body(request.body);
    const Field body(json);
    const app::LoadedModel& loaded = context.model_for(body);
    return generate(context, request,
                    std::make_unique<NativeDialect>(read_infill(body, loaded), loaded, body));
}

HttpResponse post_tokenize(RequestContext& context, const HttpRequest& request) {
    const Json json = parse_body(request.body);
    const Field body(json);
    const app::LoadedModel& loaded = context.model_for(body);
    const model::Vocabulary& vocabulary = loaded.model.vocabulary();
    const model::Vocabulary::Special special{.add = body["add_special"].boolean_or(false),
                                             .parse = body["parse_special"].boolean_or(true)};
    const bool with_pieces = body["with_pieces"].boolean_or(false);
    Tokens tokens = body["content"] ? read_tokens(body["content"], vocabulary, special) : Tokens();
    return json_response([tokens = std::move(tokens), with_pieces, &vocabulary](JsonWriter& writer) -> Json {
        return {{"tokens", writer.array(tokens.size(), [&](size_t index) {
                     return with_pieces ? piece_json(tokens[index], vocabulary) : Json(tokens[index]);
                 })}};
    });
}

HttpResponse post_detokenize(RequestContext& context, const HttpRequest& request) {
    const Json json = parse_body(request.body);
    const Field body(json);
    const model::Vocabulary& vocabulary = context.model_for(body).model.vocabulary();
    const Field ids = body["tokens"];
    std::string text;
    for (const Field& id : ids.elements_if_any()) {
        text += vocabulary.piece(read_token(id, vocabulary), /*special=*/true);
        limit_text(ids, text.size());
    }
    return string_response("content", std::move(text));
}

}  // namespace reprise::server
