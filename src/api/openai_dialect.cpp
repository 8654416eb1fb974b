#include "api/openai_dialect.h"

#include <format>
#include <nlohmann/json.hpp>
#include <random>

#include "api/reply_parts.h"

namespace reprise::api {
namespace {

constexpr const char* kChunk = "chat.completion.chunk";

std::string new_id() {
    std::random_device random;
    return std::format("chatcmpl-{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

const char* finish_reason(scheduler::Stop stop) {
    return stop == scheduler::Stop::end_token || stop == scheduler::Stop::stop_string ? "stop" : "length";
}

Json usage_json(const Answer& answer, const Json& timings) {
    const scheduler::Summary& summary = answer.summary;
    return {{"completion_tokens", summary.generated_tokens},
            {"prompt_tokens", answer.prompt_tokens()},
            {"total_tokens", answer.prompt_tokens() + summary.generated_tokens},
            {"prompt_tokens_details", {{"cached_tokens", summary.cached_tokens}}},
            {"prefix_cache", timings.at("cache")}};
}

Json delta_choice(Json delta) {
    return {{"finish_reason", nullptr}, {"index", 0}, {"delta", std::move(delta)}};
}

}  // namespace

OpenAiDialect::OpenAiDialect(const engine::Vocabulary& vocabulary, Options options)
    : vocabulary_(vocabulary), options_(std::move(options)), id_(new_id()), created_(std::time(nullptr)) {}

std::string OpenAiDialect::reply(const Answer& answer) {
    Json choice = {{"finish_reason", finish_reason(answer.summary.stop)},
                   {"index", 0},
                   {"message", {{"role", "assistant"}, {"content", answer.text}}}};
    add_logprobs(choice, answer.pieces);
    Json whole = envelope("chat.completion", Json::array({std::move(choice)}));
    const Json timings = timings_json(answer.summary, options_.prompt, vocabulary_);
    whole["usage"] = usage_json(answer, timings);
    whole["timings"] = timings;
    return to_text(whole);
}

std::string OpenAiDialect::opening_events() {
    return event(to_text(chunk(delta_choice({{"role", "assistant"}, {"content", nullptr}}))));
}

std::string OpenAiDialect::piece_events(const scheduler::Piece& piece) {
    if (piece.text.empty() && !options_.logprobs) return {};
    Json choice = delta_choice({{"content", piece.text}});
    add_logprobs(choice, {&piece, 1});
    return event(to_text(chunk(std::move(choice))));
}

std::string OpenAiDialect::closing_events(const Answer& answer) {
    Json choice = delta_choice(Json::object());
    choice["finish_reason"] = finish_reason(answer.summary.stop);
    Json last = chunk(std::move(choice));

    const Json timings = timings_json(answer.summary, options_.prompt, vocabulary_);
    std::string events;
    if (options_.include_usage) {
        events = event(to_text(last));
        last = envelope(kChunk, Json::array());
        last["usage"] = usage_json(answer, timings);
    }
    last["timings"] = timings;
    return events + event(to_text(last)) + event("[DONE]");
}

Json OpenAiDialect::envelope(const char* object, Json choices) const {
    return {{"id", id_},
            {"object", object},
            {"created", created_},
            {"model", options_.model_name},
            {"system_fingerprint", build_name()},
            {"choices", std::move(choices)}};
}

Json OpenAiDialect::chunk(Json choice) const {
    return envelope(kChunk, Json::array({std::move(choice)}));
}

void OpenAiDialect::add_logprobs(Json& choice, std::span<const scheduler::Piece> pieces) const {
    if (options_.logprobs) choice["logprobs"]["content"] = logprobs_json(pieces, vocabulary_);
}

}  // namespace reprise::api
