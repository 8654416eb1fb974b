#include <algorithm>
#include <nlohmann/json.hpp>

#include "api/generation.h"
#include "api/reply_parts.h"
#include "api/routes.h"
#include "core/utf8.h"

namespace reprise::api {
namespace {

/// A request belongs to no slot. Clients that send this back ask for any.
constexpr int kAnySlot = -1;

const char* stop_type(scheduler::Stop stop) {
    if (stop == scheduler::Stop::end_token) return "eos";
    return stop == scheduler::Stop::stop_string ? "word" : "limit";
}

/// The replies of /completion.
class NativeDialect : public Dialect {
public:
    NativeDialect(const Backend& backend, scheduler::Request request, bool return_tokens)
        : backend_(backend), request_(std::move(request)), return_tokens_(return_tokens) {}

    std::string reply(const Answer& answer) override {
        Json whole = ending(answer, /*stream=*/false);
        whole["content"] = answer.text;
        if (return_tokens_) {
            for (const scheduler::Piece& piece : answer.pieces) whole["tokens"].push_back(piece.chosen.token);
        }
        add_logprobs(whole, answer.pieces);
        return to_text(whole);
    }

    std::string piece_events(const scheduler::Piece& piece) override {
        Json chunk = {{"index", 0},
                      {"content", piece.text},
                      {"tokens", Json::array({piece.chosen.token})},
                      {"stop", false},
                      {"id_slot", kAnySlot},
                      {"tokens_predicted", ++streamed_},
                      {"tokens_evaluated", request_.prompt.size()}};
        add_logprobs(chunk, {&piece, 1});
        return event(to_text(chunk));
    }

    std::string closing_events(const Answer& answer) override {
        return event(to_text(ending(answer, /*stream=*/true)));
    }

private:
    [[nodiscard]] Json ending(const Answer& answer, bool stream) const {
        const scheduler::Summary& summary = answer.summary;
        return {{"index", 0},
                {"content", ""},
                {"tokens", Json::array()},
                {"id_slot", kAnySlot},
                {"stop", true},
                {"model", backend_.model_name},
                {"tokens_predicted", summary.generated_tokens},
                {"tokens_evaluated", answer.prompt_tokens()},
                {"generation_settings", settings_json(request_, stream)},
                {"prompt", backend_.model.vocabulary().detokenize(request_.prompt)},
                {"has_new_line", answer.text.contains('\n')},
                {"truncated", summary.stop == scheduler::Stop::context_full},
                {"stop_type", stop_type(summary.stop)},
                {"stopping_word", summary.stop_string},
                // The last token is never read back in.
                {"tokens_cached", answer.prompt_tokens() + std::max(summary.generated_tokens, 1UZ) - 1},
                {"timings", timings_json(summary, request_.prompt, backend_.model.vocabulary())}};
    }

    void add_logprobs(Json& reply, std::span<const scheduler::Piece> pieces) const {
        if (request_.top_logprobs && !pieces.empty()) {
            reply["completion_probabilities"] = logprobs_json(pieces, backend_.model.vocabulary());
        }
    }

    const Backend& backend_;
    scheduler::Request request_;
    bool return_tokens_;
    size_t streamed_ = 0;
};

/// The strings and token ids of a prompt, which is a string or an array of them.
std::vector<Field> parts_of(const Field& prompt) {
    if (prompt.is_string()) return {prompt};
    if (!prompt.is_array()) prompt.refuse("must be a string, or an array of token ids and strings");
    return prompt.elements();
}

Tokens tokenize_parts(std::span<const Field> parts, const engine::Vocabulary& vocabulary,
                      engine::Vocabulary::Special special) {
    Tokens tokens;
    for (const Field& part : parts) {
        if (part.is_string()) {
            tokens.append_range(vocabulary.tokenize(part.string(), special));
        } else {
            tokens.push_back(read_token(part, vocabulary));
        }
        special.add = false;
    }
    return tokens;
}

chat::Prompt read_prompt(const Field& field, const Attachments& attachments,
                         const engine::Vocabulary& vocabulary) {
    std::vector<Field> parts = parts_of(field);
    // An array without a token id in it is a list of prompts.
    if (!parts.empty() && std::ranges::none_of(parts, &Field::is_number)) {
        if (parts.size() > 1) field.refuse("is a list of prompts: send one request for each");
        parts = parts_of(parts.front());
    }
    // A prompt that opens with a token id is taken as it is, with no BOS.
    const bool opens_with_text = !parts.empty() && parts.front().is_string();
    chat::Prompt prompt;
    if (opens_with_text || !attachments.texts.empty()) {
        const std::string_view opening = opens_with_text ? parts.front().string() : std::string_view();
        prompt = chat::tokenize(vocabulary, chat::render_completion(opening, attachments.texts));
    }
    prompt.tokens.append_range(
        tokenize_parts(std::span(parts).subspan(opens_with_text ? 1 : 0), vocabulary, {}));
    if (prompt.tokens.empty()) field.refuse("is empty: give at least one token");
    return prompt;
}

}  // namespace

HttpResponse post_completion(const Backend& backend, const HttpRequest& request) {
    const Json json = parse_body(request.body);
    const Field body(json);
    scheduler::Request wanted = read_settings(body, backend.defaults);
    const Attachments attachments = read_attachments(body, backend, request.tenant);
    set_prompt(wanted, read_prompt(body["prompt"], attachments, backend.model.vocabulary()), attachments);
    auto dialect = std::make_unique<NativeDialect>(backend, wanted, body["return_tokens"].boolean_or(false));
    return generate(backend, request, std::move(wanted), body["stream"].boolean_or(false),
                    std::move(dialect));
}

HttpResponse post_tokenize(const Backend& backend, const HttpRequest& request) {
    const Json json = parse_body(request.body);
    const Field body(json);
    const engine::Vocabulary& vocabulary = backend.model.vocabulary();
    const engine::Vocabulary::Special special{.add = body["add_special"].boolean_or(false),
                                              .parse = body["parse_special"].boolean_or(true)};
    const Tokens tokens =
        body["content"] ? tokenize_parts(parts_of(body["content"]), vocabulary, special) : Tokens();
    if (!body["with_pieces"].boolean_or(false)) return {.json = to_text({{"tokens", tokens}})};

    Json pieces = Json::array();
    for (const Token token : tokens) {
        const std::string piece = vocabulary.piece(token, /*special=*/true);
        pieces.push_back({{"id", token}, {"piece", utf8::is_valid(piece) ? Json(piece) : bytes_json(piece)}});
    }
    return {.json = to_text({{"tokens", std::move(pieces)}})};
}

HttpResponse post_detokenize(const Backend& backend, const HttpRequest& request) {
    const Json json = parse_body(request.body);
    const engine::Vocabulary& vocabulary = backend.model.vocabulary();
    Tokens tokens;
    if (const Field ids = Field(json)["tokens"]) {
        for (const Field& id : ids.elements()) tokens.push_back(read_token(id, vocabulary));
    }
    return {.json = to_text({{"content", vocabulary.detokenize(tokens)}})};
}

}  // namespace reprise::api
