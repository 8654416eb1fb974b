#include "server/ollama/dialect.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "server/attribution_json.h"
#include "server/http/errors.h"
#include "server/reply_parts.h"

namespace reprise::server::ollama {
namespace {

using chat::ParsedReply;

/// What one line adds to an answer.
struct Increment {
    std::string text;
    std::string thinking;
    Json::array_t calls;

    [[nodiscard]] bool is_empty() const { return text.empty() && thinking.empty() && calls.empty(); }
};

/// A call is sent whole once it has ended, so one that was cut short is never sent.
Increment increment_of(const ParsedReply& reply, std::span<const ParsedReply::Change> changes) {
    Increment made;
    for (const ParsedReply::Change& change : changes) {
        const ParsedReply::Block& block = reply.blocks()[change.block];
        if (block.kind != ParsedReply::Kind::call) {
            (block.kind == ParsedReply::Kind::text ? made.text : made.thinking) += change.text;
            continue;
        }
        const bool is_cut_short = reply.is_in_call() && &block == &reply.blocks().back();
        if (change.step != ParsedReply::Change::Step::closed || is_cut_short) continue;
        const Json function = {{"index", reply.calls_before(change.block)},
                               {"name", block.name},
                               {"arguments", object_or_empty(block.text)}};
        made.calls.push_back({{"id", block.id}, {"function", function}});
    }
    return made;
}

Json chunk_of(ReplyShape shape, const Exchange& exchange, const Increment& increment) {
    Json chunk = {{"model", exchange.model()}, {"created_at", timestamp(std::chrono::system_clock::now())}};
    const bool is_chat = shape == ReplyShape::chat;
    Json& answer = is_chat ? chunk["message"] = {{"role", "assistant"}} : chunk;
    answer[is_chat ? "content" : "response"] = increment.text;
    if (!increment.thinking.empty()) answer["thinking"] = increment.thinking;
    if (!increment.calls.empty()) answer["tool_calls"] = increment.calls;
    chunk["done"] = false;
    return chunk;
}

int64_t nanoseconds(double milliseconds) {
    return static_cast<int64_t>(milliseconds * 1e6);
}

class OllamaDialect final : public Dialect {
public:
    OllamaDialect(Generation asked, Exchange exchange, const model::Vocabulary& vocabulary)
        : Dialect(std::move(asked.chat.generation)),
          shape_(asked.shape),
          form_(std::move(asked.chat.form)),
          attribution_(std::move(asked.chat.attribution)),
          dropped_messages_(asked.dropped_messages),
          exchange_(std::move(exchange)),
          vocabulary_(vocabulary),
          streamed_(form_) {}

    [[nodiscard]] Json reply(std::span<const app::GenerationResult> answers,
                             JsonWriter& writer) const override {
        const app::GenerationResult& answer = answers.front();
        ParsedReply parsed(form_);
        Json made = last_chunk(read(parsed, answer.text, /*is_last=*/true), answer, parsed);
        if (generation().wants_logprobs())
            made["logprobs"] = logprobs_json(answer.tokens, vocabulary_, writer);
        return made;
    }

    std::string update_events(size_t /*index*/, const app::GenerationResult& so_far,
                              const Json& extras) override {
        const Increment increment = read(streamed_, so_far.newest_text(), /*is_last=*/false);
        const bool has_logprobs = generation().wants_logprobs() && !so_far.tokens.empty();
        if (increment.is_empty() && !has_logprobs && extras.empty()) return {};
        Json chunk = chunk_of(shape_, exchange_, increment);
        chunk.update(extras);
        JsonWriter writer;
        if (has_logprobs) chunk["logprobs"] = logprobs_json(so_far.newest(), vocabulary_, writer);
        return writer.text(chunk) + '\n';
    }

    /// Some clients read no text or calls from the last line, so what remains gets a line of its own.
    std::string ending_events(size_t /*index*/, const app::GenerationResult& answer) override {
        const Increment rest = read(streamed_, "", /*is_last=*/true);
        const std::string lines = rest.is_empty() ? "" : line_of(chunk_of(shape_, exchange_, rest));
        return lines + line_of(last_chunk({}, answer, streamed_));
    }

    std::string failure_events(const std::exception& failure) override {
        return error_response(failure, ErrorStyle::ollama).json + '\n';
    }

    std::string heartbeat_event() override { return line_of(chunk_of(shape_, exchange_, {})); }

private:
    Increment read(ParsedReply& parsed, std::string_view text, bool is_last) const {
        if (shape_ == ReplyShape::raw) return {.text = std::string(text)};
        std::vector<ParsedReply::Change> changes = parsed.read(text);
        if (is_last) changes.append_range(parsed.finish());
        return increment_of(parsed, changes);
    }

    [[nodiscard]] Json last_chunk(const Increment& increment, const app::GenerationResult& answer,
                                  const ParsedReply& parsed) const {
        const scheduler::RequestSummary& summary = answer.summary;
        Json chunk = chunk_of(shape_, exchange_, increment);
        chunk.update({{"done", true}, {"done_reason", answer.is_cut_short() ? "length" : "stop"}});
        if (shape_ == ReplyShape::generate) chunk["context"] = context_after(answer);
        chunk.update(exchange_.durations());
        chunk.update({{"prompt_eval_count", answer.prompt_tokens()},
                      {"prompt_eval_duration", nanoseconds(summary.prompt_ms)},
                      {"eval_count", summary.generated_tokens},
                      {"eval_duration", nanoseconds(summary.generate_ms)},
                      {"timings", timings_json(summary, generation().prompt(0), vocabulary_)}});
        if (dropped_messages_ > 0) chunk["dropped_messages"] = dropped_messages_;
        if (attribution_.lists_citations)
            chunk["citations"] = citations_json(attribution_, parsed.text_of(ParsedReply::Kind::text));
        add_search(chunk, attribution_);
        add_relaxed_keywords(chunk, generation());
        return chunk;
    }

    /// The prompt and the answer, without images or a stop string.
    [[nodiscard]] Tokens context_after(const app::GenerationResult& answer) const {
        Tokens context(std::from_range, generation().prompt(0));
        std::erase_if(context, [](Token token) { return token < 0; });
        if (answer.summary.stop == scheduler::FinishReason::stop_string) {
            context.append_range(vocabulary_.tokenize(answer.text, {}));
        } else {
            for (const scheduler::OutputToken& token : answer.tokens) context.push_back(token.chosen.token);
        }
        return context;
    }

    ReplyShape shape_;
    chat::ReplyOptions form_;
    Attribution attribution_;
    size_t dropped_messages_;
    Exchange exchange_;
    const model::Vocabulary& vocabulary_;
    ParsedReply streamed_;
};

}  // namespace

std::unique_ptr<Dialect> make_dialect(Generation asked, Exchange exchange,
                                      const model::Vocabulary& vocabulary) {
    return std::make_unique<OllamaDialect>(std::move(asked), std::move(exchange), vocabulary);
}

Json empty_reply(ReplyShape shape, const Exchange& exchange, const char* done_reason) {
    Json chunk = chunk_of(shape, exchange, {});
    chunk.update({{"done", true}, {"done_reason", done_reason}});
    return chunk;
}

}  // namespace reprise::server::ollama
