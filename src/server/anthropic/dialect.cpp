#include "server/anthropic/dialect.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "server/anthropic/citations.h"
#include "server/attribution_json.h"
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
          attribution_(std::move(generation.attribution)),
          reply_(form_) {}

    [[nodiscard]] Json reply(std::span<const app::GenerationResult> answers,
                             JsonWriter& /*writer*/) const override {
        const app::GenerationResult& answer = answers.front();
        const ParsedReply reply = ParsedReply::of(form_, answer.text);
        Json message = message_json(final_usage(answer));
        for (const ParsedReply::Block& block : reply.blocks()) {
            if (is_cited(block)) {
                add_cited_blocks(message["content"], block.text);
            } else {
                message["content"].push_back(block_json(block, block.text));
            }
        }
        message.update(ending_json(answer, reply));
        message["timings"] = timings(answer);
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
               typed_event("message_delta", {{"delta", ending_json(answer, reply_)},
                                             {"usage", final_usage(answer)},
                                             {"timings", timings(answer)}}) +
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
        add_search(message, attribution_);
        return message;
    }

    [[nodiscard]] Json ending_json(const app::GenerationResult& answer, const ParsedReply& reply) const {
        Json ending = stop_json(answer, reply);
        if (attribution_.lists_citations)
            ending["citations"] = citations_json(attribution_, reply.text_of(ParsedReply::Kind::text));
        return ending;
    }

    [[nodiscard]] bool is_cited(const ParsedReply::Block& block) const {
        return attribution_.citer && block.kind == ParsedReply::Kind::text;
    }

    [[nodiscard]] CitedSentences new_sentences() const {
        return {attribution_, /*is_one_piece=*/form_.turn_options.answer_schema.has_value()};
    }

    void add_cited_blocks(Json& content, std::string_view text) const {
        CitedSentences reader = new_sentences();
        std::vector<CitedSentences::Sentence> sentences = reader.read(text);
        sentences.append_range(reader.finish());
        for (const auto& [words, citations, starts_block] : sentences) {
            if (starts_block) content.push_back({{"type", "text"}, {"text", ""}});
            content.back()["text"].get_ref<std::string&>() += words;
            if (!citations.empty()) content.back()["citations"] = citations;
        }
    }

    /// Clients add up the three input counts. Caching costs nothing extra here, so no token counts as cache
    /// creation.
    [[nodiscard]] Json usage(const app::GenerationResult& answer) const {
        return {{"input_tokens", generation().prompt(0).size() - answer.summary.cached_tokens},
                {"cache_creation_input_tokens", 0},
                {"cache_read_input_tokens", answer.summary.cached_tokens},
                {"output_tokens", answer.summary.generated_tokens}};
    }

    [[nodiscard]] Json timings(const app::GenerationResult& answer) const {
        return timings_json(answer.summary, generation().prompt(0), loaded_.model.vocabulary());
    }

    [[nodiscard]] Json final_usage(const app::GenerationResult& answer) const {
        Json made = usage(answer);
        made["prefix_cache"] = timings(answer).at("cache");
        return made;
    }

    std::string events_for(std::span<const ParsedReply::Change> changes) {
        std::string events;
        for (const auto& [step, index, text] : changes) {
            const ParsedReply::Block& block = reply_.blocks()[index];
            if (is_cited(block)) {
                events += cited_events(step == Step::closed ? sentences_.finish() : sentences_.read(text));
            } else if (step == Step::opened) {
                events += open_block(block_json(block, ""));
            } else if (step == Step::grew) {
                events += delta_event(delta_json(block.kind, text));
            } else if (block.kind == ParsedReply::Kind::reasoning) {
                events += delta_event({{"type", "signature_delta"}, {"signature", ""}});
            }
            if (step == Step::closed) events += close_block();
        }
        return events;
    }

    std::string cited_events(const std::vector<CitedSentences::Sentence>& sentences) {
        std::string events;
        for (const auto& [text, citations, starts_block] : sentences) {
            if (starts_block) {
                events += close_block();
                events += open_block({{"type", "text"}, {"text", ""}});
            }
            for (const Json& citation : citations)
                events += delta_event({{"type", "citations_delta"}, {"citation", citation}});
            events += delta_event(delta_json(ParsedReply::Kind::text, text));
        }
        return events;
    }

    std::string open_block(const Json& block) {
        is_block_open_ = true;
        return typed_event("content_block_start", {{"index", closed_blocks_}, {"content_block", block}});
    }

    [[nodiscard]] std::string delta_event(const Json& delta) const {
        return typed_event("content_block_delta", {{"index", closed_blocks_}, {"delta", delta}});
    }

    std::string close_block() {
        if (!std::exchange(is_block_open_, false)) return {};
        return typed_event("content_block_stop", {{"index", closed_blocks_++}});
    }

    const app::LoadedModel& loaded_;
    chat::ReplyOptions form_;
    Attribution attribution_;
    std::string id_ = new_id("msg_");

    // Only used for a stream.
    ParsedReply reply_;
    CitedSentences sentences_ = new_sentences();
    bool has_started_ = false;
    bool is_block_open_ = false;
    size_t closed_blocks_ = 0;
};

}  // namespace

std::unique_ptr<Dialect> make_anthropic_dialect(ChatGeneration generation, const app::LoadedModel& loaded) {
    return std::make_unique<AnthropicDialect>(std::move(generation), loaded);
}

}  // namespace reprise::server
