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

/// Of tokens with the same text, the likeliest counts.
Json logprobs_by_text(const scheduler::OutputToken& piece, const model::Vocabulary& vocabulary) {
    Json::object_t object;
    Json::object_t::Container& members = object;  // The object itself would search them for each new key.
    members.reserve(piece.top.size());
    std::unordered_set<std::string> seen;
    for (const scheduler::TokenLogprob& candidate : piece.top) {
        std::string text = shown_text(candidate, vocabulary);
        if (seen.insert(text).second) members.emplace_back(std::move(text), shown_logprob(candidate));
    }
    return object;
}

/// For text completions, OpenAI's clients read parallel arrays where `llama-server`'s read `content`.
void add_logprob_arrays(Json& logprobs, std::span<const scheduler::OutputToken> pieces, size_t offset,
                        const model::Vocabulary& vocabulary, JsonWriter& writer) {
    if (pieces.empty() || pieces.front().chosen.chance) return;
    logprobs["tokens"] = writer.array(pieces.size(), [pieces, &vocabulary](size_t index) {
        return Json(shown_text(pieces[index].chosen, vocabulary));
    });
    logprobs["token_logprobs"] = writer.array(
        pieces.size(), [pieces](size_t index) { return Json(shown_logprob(pieces[index].chosen)); });
    logprobs["top_logprobs"] = writer.array(pieces.size(), [pieces, &vocabulary](size_t index) {
        return logprobs_by_text(pieces[index], vocabulary);
    });
    Json& offsets = logprobs["text_offset"];
    for (const scheduler::OutputToken& piece : pieces) {
        offsets.push_back(offset);
        offset += characters_in(piece.text);
    }
}

}  // namespace

OpenAiTextDialect::OpenAiTextDialect(app::GenerationRequest order, const model::Vocabulary& vocabulary,
                                     Options options)
    : OpenAiDialect(std::move(order), vocabulary, std::move(options), "cmpl-", "text_completion") {}

Json OpenAiTextDialect::reply(std::span<const app::GenerationResult> answers, JsonWriter& writer) const {
    const auto finished = [this, answers, &writer](size_t index) {
        Json made = choice(index, answers[index].pieces, 0, writer);
        made["finish_reason"] = finish_reason(answers[index]);
        return made;
    };
    return whole(writer.array(answers.size(), finished), answers);
}

std::string OpenAiTextDialect::update_events(size_t index, const app::GenerationResult& so_far,
                                             const Json& extras) {
    const std::string_view text = so_far.newest_text();
    const bool has_logprobs = order().wants_logprobs() && !so_far.pieces.empty();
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

Json OpenAiTextDialect::choice(size_t index, std::span<const scheduler::OutputToken> pieces, size_t offset,
                               JsonWriter& writer) const {
    std::string text;
    for (const scheduler::OutputToken& piece : pieces) text += piece.text;
    Json made = text_choice(index, text);
    if (order().wants_logprobs() && !(order().stream && pieces.empty())) {
        made["logprobs"]["content"] = logprobs_json(pieces, vocabulary(), writer);
        add_logprob_arrays(made["logprobs"], pieces, offset, vocabulary(), writer);
    }
    return made;
}

}  // namespace reprise::server
