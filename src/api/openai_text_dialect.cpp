#include <algorithm>
#include <nlohmann/json.hpp>

#include "api/openai_dialect.h"
#include "api/reply_parts.h"

namespace reprise::api {
namespace {

size_t characters_in(std::string_view text) {
    return static_cast<size_t>(
        std::ranges::count_if(text, [](char byte) { return (static_cast<uint8_t>(byte) & 0xC0U) != 0x80; }));
}

/// For text completions, OpenAI's clients read parallel arrays where `llama-server`'s read `content`.
void add_logprob_arrays(Json& logprobs, std::span<const scheduler::Piece> pieces, size_t offset) {
    Json arrays;
    for (size_t i = 0; i < pieces.size() && !pieces[i].chosen.chance; ++i) {
        const Json& step = logprobs["content"][i];
        Json top = Json::object();
        for (const Json& other : step["top_logprobs"])
            top.emplace(other["token"].get<std::string>(), Json(other["logprob"]));
        arrays["tokens"].push_back(step["token"]);
        arrays["token_logprobs"].push_back(step["logprob"]);
        arrays["top_logprobs"].push_back(std::move(top));
        arrays["text_offset"].push_back(offset);
        offset += characters_in(pieces[i].text);
    }
    if (!arrays.is_null()) logprobs.update(arrays);
}

}  // namespace

OpenAiTextDialect::OpenAiTextDialect(Order order, const engine::Vocabulary& vocabulary, Options options)
    : OpenAiDialect(std::move(order), vocabulary, std::move(options), "cmpl-", "text_completion") {}

std::string OpenAiTextDialect::reply(std::span<const Answer> answers) const {
    Json choices = Json::array();
    for (const Answer& answer : answers) {
        choices.push_back(choice(choices.size(), answer.pieces, 0));
        choices.back()["finish_reason"] = finish_reason(answer);
    }
    return whole(std::move(choices), answers);
}

std::string OpenAiTextDialect::update_events(size_t index, const Answer& so_far, const Json& extras) {
    const std::string_view text = so_far.newest_text();
    const bool has_logprobs = order().wants_logprobs() && !so_far.pieces.empty();
    if (text.empty() && extras.empty() && !has_logprobs) return {};
    const size_t offset = has_logprobs ? characters_in(so_far.text) - characters_in(text) : 0;
    return chunk(choice(index, so_far.newest(), offset), extras);
}

std::string OpenAiTextDialect::ending_events(size_t index, const Answer& answer) {
    Json last = choice(index, {}, 0);
    last["finish_reason"] = finish_reason(answer);
    return last_chunk(std::move(last), index, answer);
}

std::string OpenAiTextDialect::heartbeat_event() {
    return chunk(choice(0, {}, 0), Json::object());
}

Json OpenAiTextDialect::choice(size_t index, std::span<const scheduler::Piece> pieces, size_t offset) const {
    std::string text;
    for (const scheduler::Piece& piece : pieces) text += piece.text;
    Json made = {{"finish_reason", nullptr}, {"index", index}, {"text", text}, {"logprobs", nullptr}};
    if (order().wants_logprobs() && !(order().stream && pieces.empty())) {
        made["logprobs"]["content"] = logprobs_json(pieces, vocabulary());
        add_logprob_arrays(made["logprobs"], pieces, offset);
    }
    return made;
}

}  // namespace reprise::api
