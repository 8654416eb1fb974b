#include "server/anthropic/dialect.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "server/http/errors.h"
#include "server/reply_parts.h"

namespace reprise::server {
namespace {

using chat::ParsedReply;
using Step = ParsedReply::Change::Step;

Json block_json(const ParsedReply::Block& block, const std::string& text) {
    if (block.kind == ParsedReply::Kind::text) return {{"type", "text"}, {"text", text}};
    if (block.kind == ParsedReply::Kind::reasoning)
        return {{"type", "thinking"}, {"thinking", text}, {"signature", ""}};
    return {{"type", "tool_use"}, {"id", block.id}, {"name", block.name}, {"input", object_or_empty(text)}};
}

Json delta_json(ParsedReply::Kind kind, const std::string& text) {
    if (kind == ParsedReply::Kind::text) return {{"type", "text_delta"}, {"text", text}};
    if (kind == ParsedReply::Kind::reasoning) return {{"type", "thinking_delta"}, {"thinking", text}};
    return {{"type", "input_json_delta"}, {"partial_json", text}};
}

Json stop_json(const app::GenerationResult& answer, const ParsedReply& reply) {
    if (awaits_results(answer, reply)) return {{"stop_reason", "tool_use"}, {"stop_sequence", nullptr}};
    if (answer.summary.stop == scheduler::FinishReason::stop_string)
        return {{"stop_reason", "stop_sequence"}, {"stop_sequence", answer.summary.stop_string}};
    return {{"stop_reason", answer.is_cut_short() ? "max_tokens" : "end_turn"}, {"stop_sequence", nullptr}};
}

class AnthropicDialect final : public Dialect {
public:
    AnthropicDialect(ChatGeneration generation, const app::LoadedModel& loaded)
        : Dialect(std::move(generation.generation)),
          loaded_(loaded),
          form_(std::move(generation.form)),
          reply_(form_) {}

    [[nodiscard]] Json reply(std::span<const app::GenerationResult> answers,
                             JsonWriter& /*writer*/) const override {
        const app::GenerationResult& answer = answers.front();
        const ParsedReply reply = ParsedReply::of(form_, answer.text);
        Json message = message_json(final_usage(answer));
        for (const ParsedReply::Block& block : reply.blocks())
            message["content"].push_back(block_json(block, block.text));
        message.update(stop_json(answer, reply));
        return message;
    }

    // The message starts only once the cache has been searched, since its usage tells what was found.
    std::string update_events(size_t /*index*/, const app::GenerationResult& so_far,
                              const Json& /*extras*/) override {
        const std::string start =
            std::exchange(has_started_, true)
                ? ""
                : typed_event("message_start", {{"message", message_json(usage(so_far))}});
        return start + events_for(reply_.read(so_far.newest_text()));
    }

    std::string ending_events(size_t /*index*/, const app::GenerationResult& answer) override {
        const std::string rest = events_for(reply_.finish());
        return rest +
               typed_event("message_delta",
                           {{"delta", stop_json(answer, reply_)}, {"usage", final_usage(answer)}}) +
               typed_event("message_stop", Json::object());
    }

    std::string failure_events(const std::exception& failure) override {
        return "event: error\n" + event(error_response(failure, ErrorStyle::anthropic).json);
    }

    std::string heartbeat_event() override { return typed_event("ping", Json::object()); }

private:
    [[nodiscard]] Json message_json(Json usage) const {
        Json message = {{"id", id_},
                        {"type", "message"},
                        {"role", "assistant"},
                        {"content", Json::array()},
                        {"model", loaded_.name},
                        {"stop_reason", nullptr},
                        {"stop_sequence", nullptr},
                        {"usage", std::move(usage)}};
        add_relaxed_keywords(message, generation());
        return message;
    }

    /// Clients add up the three input counts. Caching costs nothing extra here, so no token counts as cache
    /// creation.
    [[nodiscard]] Json usage(const app::GenerationResult& answer) const {
        return {{"input_tokens", generation().prompt(0).size() - answer.summary.cached_tokens},
                {"cache_creation_input_tokens", 0},
                {"cache_read_input_tokens", answer.summary.cached_tokens},
                {"output_tokens", answer.summary.generated_tokens}};
    }

    [[nodiscard]] Json final_usage(const app::GenerationResult& answer) const {
        Json made = usage(answer);
        made["prefix_cache"] =
            timings_json(answer.summary, generation().prompt(0), loaded_.model.vocabulary()).at("cache");
        return made;
    }

    [[nodiscard]] std::string events_for(std::span<const ParsedReply::Change> changes) const {
        std::string events;
        for (const auto& [step, index, text] : changes) {
            const ParsedReply::Block& block = reply_.blocks()[index];
            const auto add_delta = [&](Json delta) {
                events += typed_event("content_block_delta", {{"index", index}, {"delta", std::move(delta)}});
            };
            if (step == Step::opened) {
                events += typed_event("content_block_start",
                                      {{"index", index}, {"content_block", block_json(block, "")}});
            } else if (step == Step::grew) {
                add_delta(delta_json(block.kind, text));
            } else {
                if (block.kind == ParsedReply::Kind::reasoning)
                    add_delta({{"type", "signature_delta"}, {"signature", ""}});
                events += typed_event("content_block_stop", {{"index", index}});
            }
        }
        return events;
    }

    const app::LoadedModel& loaded_;
    chat::ReplyOptions form_;
    std::string id_ = new_id("msg_");
    ParsedReply reply_;  ///< Only used for a stream.
    bool has_started_ = false;
};

}  // namespace

std::unique_ptr<Dialect> make_anthropic_dialect(ChatGeneration generation, const app::LoadedModel& loaded) {
    return std::make_unique<AnthropicDialect>(std::move(generation), loaded);
}

}  // namespace reprise::server
