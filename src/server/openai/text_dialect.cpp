#include <algorithm>
#include <nlohmann/json.hpp>
#include <unordered_set>

#include "server/openai/dialect.h"
#include "server/reply_parts.h"

namespace reprise::server {
namespace {

size_t characters_in(std::string_view text) {
    return static_cast<size_t>(
        std::ranges::count_if(text, [](char byte) { return (static_cast<uint8_t>(byte) & 0xC0U) != 0x80; }));
}

Json text_choice(size_t index, std::string_view text) {
    return {{"finish_reason", nullptr}, {"index", index}, {"text", text}, {"logprobs", nullptr}};
}

/// If several tokens have the same text, the likeliest is shown.
Json logprobs_by_text(const scheduler::OutputToken& piece, const model::Vocabulary& vocabulary) {
    Json::object_t object;
    Json::object_t::Container& members =
        object;  // Inserting through the object would search for each new key.
    members.reserve(piece.top.size());
    std::unordered_set<std::string> seen;
    for (const scheduler::TokenLogprob& candidate : piece.top) {
        std::string text = shown_text(candidate, vocabulary);
        if (seen.insert(text).second) members.emplace_back(std::move(text), shown_logprob(candidate));
    }
    return object;
}

/// For text completions, OpenAI's clients read parallel arrays where `llama-server`'s read `content`.
void add_logprob_arrays(Json& logprobs, std::span<const scheduler::OutputToken> tokens, size_t offset,
                        const model::Vocabulary& vocabulary, JsonWriter& writer) {
    if (tokens.empty() || tokens.front().chosen.probability) return;
    logprobs["tokens"] = writer.array(tokens.size(), [tokens, &vocabulary](size_t index) {
        return Json(shown_text(tokens[index].chosen, vocabulary));
    });
    logprobs["token_logprobs"] = writer.array(
        tokens.size(), [tokens](size_t index) { return Json(shown_logprob(tokens[index].chosen)); });
    logprobs["top_logprobs"] = writer.array(tokens.size(), [tokens, &vocabulary](size_t index) {
        return logprobs_by_text(tokens[index], vocabulary);
    });
    Json& offsets = logprobs["text_offset"];
    for (const scheduler::OutputToken& piece : tokens) {
        offsets.push_back(offset);
        offset += characters_in(piece.text);
    }
}

}  // namespace

OpenAiTextDialect::OpenAiTextDialect(app::GenerationRequest generation, const model::Vocabulary& vocabulary,
                                     Options options)
    : OpenAiDialect(std::move(generation), vocabulary, std::move(options), "cmpl-", "text_completion") {}

Json OpenAiTextDialect::reply(std::span<const app::GenerationResult> answers, JsonWriter& writer) const {
    const auto finished = [this, answers, &writer](size_t index) {
        Json made = choice(index, answers[index].tokens, 0, writer);
        made["finish_reason"] = finish_reason(answers[index]);
        return made;
    };
    return whole(writer.array(answers.size(), finished), answers);
}

std::string OpenAiTextDialect::update_events(size_t index, const app::GenerationResult& so_far,
                                             const Json& extras) {
    const std::string_view text = so_far.newest_text();
    const bool has_logprobs = generation().wants_logprobs() && !so_far.tokens.empty();
    if (text.empty() && extras.empty() && !has_logprobs) return {};
    const size_t offset = has_logprobs ? characters_in(so_far.text) - characters_in(text) : 0;
    JsonWriter writer;
    return chunk(choice(index, so_far.newest(), offset, writer), extras, &writer);
}

std::string OpenAiTextDialect::ending_events(size_t index, const app::GenerationResult& answer) {
    Json last = text_choice(index, "");
    last["finish_reason"] = finish_reason(answer);
    return last_chunk(std::move(last), index, answer);
}

std::string OpenAiTextDialect::heartbeat_event() {
    return chunk(text_choice(0, ""), Json::object());
}

Json OpenAiTextDialect::choice(size_t index, std::span<const scheduler::OutputToken> tokens, size_t offset,
                               JsonWriter& writer) const {
    std::string text;
    for (const scheduler::OutputToken& piece : tokens) text += piece.text;
    Json made = text_choice(index, text);
    if (generation().wants_logprobs() && !(generation().stream && tokens.empty())) {
        made["logprobs"]["content"] = logprobs_json(tokens, vocabulary(), writer);
        add_logprob_arrays(made["logprobs"], tokens, offset, vocabulary(), writer);
    }
    return made;
}

}  // namespace reprise::server
