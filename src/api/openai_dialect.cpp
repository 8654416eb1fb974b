#include "api/openai_dialect.h"

#include <algorithm>
#include <format>
#include <nlohmann/json.hpp>
#include <random>

#include "api/reply_parts.h"

namespace reprise::api {
namespace {

std::string new_id(std::string_view prefix) {
    std::random_device random;
    return std::format("{}-{:08x}{:08x}{:08x}{:08x}", prefix, random(), random(), random(), random());
}

const char* finish_reason(scheduler::Stop stop) {
    return stop == scheduler::Stop::end_token || stop == scheduler::Stop::stop_string ? "stop" : "length";
}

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

OpenAiDialect::OpenAiDialect(Order order, const engine::Vocabulary& vocabulary, Options options)
    : Dialect(std::move(order)),
      vocabulary_(vocabulary),
      options_(std::move(options)),
      id_(new_id(is_chat() ? "chatcmpl" : "cmpl")),
      created_(std::time(nullptr)) {}

std::string OpenAiDialect::reply(std::span<const Answer> answers) const {
    Json choices = Json::array();
    for (const Answer& answer : answers) {
        choices.push_back(choice(choices.size(), answer.pieces, 0));
        choices.back()["finish_reason"] = finish_reason(answer.summary.stop);
    }
    Json whole = envelope(std::move(choices));
    add_usage(whole, answers);
    return to_text(whole);
}

std::string OpenAiDialect::opening_events() const {
    std::string events;
    for (size_t index = 0; is_chat() && index < order().size(); ++index) {
        Json opening = choice(index, {}, 0);
        opening["delta"] = {{"role", "assistant"}, {"content", nullptr}};
        events += event(to_text(envelope(Json::array({std::move(opening)}))));
    }
    return events;
}

std::string OpenAiDialect::update_events(size_t index, const Answer& so_far, const Json& extras) const {
    const std::span newest = std::span(so_far.pieces).last(so_far.pieces.empty() ? 0 : 1);
    const std::string_view text = newest.empty() ? std::string_view() : newest.front().text;
    if (text.empty() && extras.empty() && !order().wants_logprobs()) return {};
    const size_t offset = order().wants_logprobs() ? characters_in(so_far.text) - characters_in(text) : 0;
    Json chunk = envelope(Json::array({choice(index, newest, offset)}));
    chunk.update(extras);
    return event(to_text(chunk));
}

std::string OpenAiDialect::ending_events(size_t index, const Answer& answer) const {
    Json last = choice(index, {}, 0);
    last["finish_reason"] = finish_reason(answer.summary.stop);
    Json chunk = envelope(Json::array({std::move(last)}));
    if (!options_.include_usage)
        chunk["timings"] = timings_json(answer.summary, order().prompt(index), vocabulary_);
    return event(to_text(chunk));
}

std::string OpenAiDialect::closing_events(std::span<const Answer> answers) const {
    if (!options_.include_usage) return event("[DONE]");
    Json chunk = envelope(Json::array());
    add_usage(chunk, answers);
    return event(to_text(chunk)) + event("[DONE]");
}

Json OpenAiDialect::envelope(Json choices) const {
    const char* chat_object = order().stream ? "chat.completion.chunk" : "chat.completion";
    return {{"id", id_},
            {"object", is_chat() ? chat_object : "text_completion"},
            {"created", created_},
            {"model", options_.model_name},
            {"system_fingerprint", build_name()},
            {"choices", std::move(choices)}};
}

Json OpenAiDialect::choice(size_t index, std::span<const scheduler::Piece> pieces, size_t offset) const {
    std::string text;
    for (const scheduler::Piece& piece : pieces) text += piece.text;
    Json made = {{"finish_reason", nullptr}, {"index", index}};
    if (!is_chat()) {
        made["text"] = text;
        made["logprobs"] = nullptr;
    } else if (order().stream) {
        made["delta"] = pieces.empty() ? Json::object() : Json{{"content", text}};
    } else {
        made["message"] = {{"role", "assistant"}, {"content", text}};
    }
    if (order().wants_logprobs() && !(order().stream && pieces.empty())) {
        made["logprobs"]["content"] = logprobs_json(pieces, vocabulary_);
        if (!is_chat()) add_logprob_arrays(made["logprobs"], pieces, offset);
    }
    return made;
}

/// A prompt counts once, however many answers it has. The timings are the first answer's.
void OpenAiDialect::add_usage(Json& reply, std::span<const Answer> answers) const {
    size_t generated = 0;
    size_t prompt = 0;
    size_t cached = 0;
    for (const Answer& answer : answers) generated += answer.summary.generated_tokens;
    for (size_t index = 0; index < answers.size(); index += order().copies) {
        prompt += answers[index].prompt_tokens();
        cached += answers[index].summary.cached_tokens;
    }
    const Json timings = timings_json(answers.front().summary, order().prompt(0), vocabulary_);
    reply["usage"] = {{"completion_tokens", generated},
                      {"prompt_tokens", prompt},
                      {"total_tokens", prompt + generated},
                      {"prompt_tokens_details", {{"cached_tokens", cached}}},
                      {"prefix_cache", timings.at("cache")}};
    reply["timings"] = timings;
}

}  // namespace reprise::api
