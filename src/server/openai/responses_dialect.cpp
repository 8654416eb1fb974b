#include "server/openai/responses_dialect.h"

#include <fmt/format.h>

#include <algorithm>
#include <ctime>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "base/os/machine.h"
#include "base/strings.h"
#include "server/attribution_json.h"
#include "server/http/errors.h"
#include "server/openai/chat_tools.h"
#include "server/openai/file_search.h"
#include "server/openai/responses_options.h"
#include "server/openai/text_tokens.h"
#include "server/reply_parts.h"

namespace reprise::server {
namespace {

using chat::ParsedReply;
using Step = ParsedReply::Change::Step;

/// A response repeats parts of its request, and several events each hold a copy of the response.
constexpr size_t kMaxRepeatedBytes = 8 * kMiB;

/// The bytes that a value takes in memory, or a little less.
size_t least_size(const Json& value) {
    if (value.is_string()) return sizeof(Json) + value.get_ref<const std::string&>().size();
    size_t bytes = sizeof(Json);
    if (!value.is_structured()) return bytes;
    for (auto member = value.begin(); member != value.end(); ++member)
        bytes += least_size(*member) + (value.is_object() ? sizeof(std::string) + member.key().size() : 0);
    return bytes;
}

/// The members that a response has from the start. SDKs require those that repeat the request.
Json new_response(const Json& body, const std::string& model_name) {
    Json response = {{"id", new_id("resp_")},
                     {"object", "response"},
                     {"created_at", std::time(nullptr)},
                     {"status", "in_progress"},
                     {"model", model_name},
                     {"output", Json::array()},
                     {"error", nullptr},
                     {"usage", nullptr},
                     {"incomplete_details", nullptr},
                     {"store", true},
                     {"instructions", nullptr},
                     {"previous_response_id", nullptr},
                     {"truncation", "disabled"},
                     {"tools", Json::array()},
                     {"tool_choice", "auto"},
                     {"parallel_tool_calls", true}};
    size_t repeated = 0;
    for (const char* name :
         {"tools", "tool_choice", "parallel_tool_calls", "max_output_tokens", "metadata", "temperature",
          "top_p", "text", "store", "instructions", "previous_response_id", "truncation", "top_logprobs",
          "reasoning", "max_tool_calls", "prompt_cache_key", "safety_identifier", "user"}) {
        if (!body.contains(name) || body[name].is_null()) continue;
        repeated += least_size(body[name]);
        if (repeated > kMaxRepeatedBytes) {
            Field(body)[name].refuse(
                fmt::format("is too large: a response repeats it, and no more than {} MiB in all",
                            kMaxRepeatedBytes / kMiB));
        }
        response[name] = body[name];
    }
    return response;
}

Json part_json(ParsedReply::Kind kind, const std::string& text) {
    if (kind == ParsedReply::Kind::reasoning) return {{"type", "reasoning_text"}, {"text", text}};
    return {
        {"type", "output_text"}, {"text", text}, {"annotations", Json::array()}, {"logprobs", Json::array()}};
}

/// Codex takes `response.incomplete` for a broken stream, and sends the request again.
bool is_codex(const HttpRequest& http) {
    const auto is_its_own = [](const auto& header) { return header.first.starts_with("x-codex-"); };
    return in_lower_case(http.header("originator")).contains("codex") ||
           in_lower_case(http.header("user-agent")).starts_with("codex") ||
           std::ranges::any_of(http.headers, is_its_own);
}

class ResponsesDialect final : public Dialect {
public:
    ResponsesDialect(ChatGeneration generation, ResponsesTools tools, ResponseRecord record, const Json& body,
                     const HttpRequest& http, const app::LoadedModel& loaded)
        : Dialect(std::move(generation.generation)),
          vocabulary_(loaded.model.vocabulary()),
          form_(std::move(generation.form)),
          attribution_(std::move(generation.attribution)),
          tools_(std::move(tools)),
          record_(std::move(record)),
          is_for_codex_(is_codex(http)),
          has_opaque_reasoning_(includes(Field(body), "reasoning.encrypted_content")),
          response_(new_response(body, loaded.name)),
          reply_(form_) {
        add_relaxed_keywords(response_, this->generation());
        add_search(response_, attribution_);
        record_.add_sources(attribution_);
        if (attribution_.file_search) search_call_ = file_search_call(*attribution_.file_search, Field(body));
    }

    void conclude(std::span<const app::GenerationResult> answers) override {
        const TextTokens::Span tokens = answers.front().tokens;
        for (size_t count = 1; count <= tokens.size(); ++count) read(tokens.first(count));
        finish(answers.front());
    }

    [[nodiscard]] Json reply(std::span<const app::GenerationResult> answers,
                             JsonWriter& writer) const override {
        Json response = with_output(&writer);
        response["timings"] = timings(answers.front());
        return response;
    }

    std::string opening_events() override {
        const std::string created = next_event("response.created", {{"response", response_}});
        const std::string started = heartbeat_event();
        return created + started + (search_call_ ? search_events(*search_call_) : "");
    }

    std::string update_events(size_t /*index*/, const app::GenerationResult& so_far,
                              const Json& extras) override {
        if (!so_far.tokens.empty()) return events_for(read(so_far.tokens), extras);
        return extras.empty() ? "" : next_event("response.in_progress", {{"response", response_}}, extras);
    }

    std::string ending_events(size_t /*index*/, const app::GenerationResult& answer) override {
        const std::string rest = events_for(finish(answer), Json::object());
        return rest + next_event(answer.is_cut_short() && !is_for_codex_ ? "response.incomplete"
                                                                         : "response.completed",
                                 {{"response", with_output(&writer_)}, {"timings", timings(answer)}});
    }

    // The client may have kept the ids of the items that it has seen, so those are stored.
    std::string failure_events(const std::exception& failure) override {
        response_["status"] = "failed";
        response_["error"] = Json::parse(error_response(failure, ErrorStyle::responses).json).at("error");
        const bool has_output = !reply_.blocks().empty() || search_call_;
        response_["store"] = has_output && record_.save(with_output(nullptr));
        return next_event("response.failed", {{"response", with_output(nullptr)}});
    }

    std::string heartbeat_event() override {
        return next_event("response.in_progress", {{"response", response_}});
    }

    [[nodiscard]] bool streams_overflow() const override { return true; }

private:
    /// A change to the reply, and the tokens of any text that it adds.
    struct Progress {
        ParsedReply::Change change;
        TextTokens::Span tokens;
    };

    /// Reads the last of `so_far`.
    std::vector<Progress> read(TextTokens::Span so_far) {
        return with_tokens(reply_.read(so_far.back().text), so_far);
    }

    std::vector<Progress> with_tokens(std::vector<ParsedReply::Change> changes, TextTokens::Span so_far) {
        text_tokens_.read(so_far);
        std::vector<Progress> steps;
        for (ParsedReply::Change& change : changes) {
            const bool has_tokens = change.step == Step::grew && generation().wants_logprobs() &&
                                    reply_.blocks()[change.block].kind == ParsedReply::Kind::text;
            const auto tokens =
                has_tokens ? text_tokens_.assign(change.block, change.text) : TextTokens::Span();
            steps.push_back({.change = std::move(change), .tokens = tokens});
        }
        return steps;
    }

    /// Completes the response, and stores it before the client can hear of its end.
    std::vector<Progress> finish(const app::GenerationResult& answer) {
        std::vector<Progress> steps = with_tokens(reply_.finish(), answer.tokens);
        response_["status"] = answer.is_cut_short() ? "incomplete" : "completed";
        if (answer.is_cut_short()) {
            response_["incomplete_details"] = {{"reason", "max_output_tokens"}};
        } else {
            response_["completed_at"] = std::time(nullptr);
        }
        response_["usage"] = usage(answer);
        response_["store"] = record_.is_wanted() && record_.save(with_output(nullptr));
        return steps;
    }

    std::string next_event(std::string_view type, Json members, const Json& extras = Json::object()) {
        members["sequence_number"] = events_++;
        members.update(extras);
        std::string text = typed_event(type, members, &writer_);
        writer_ = {};
        return text;
    }

    /// The search is over before the stream starts, so its steps come at once.
    std::string search_events(const Json& call) {
        Json started = call;
        started.update({{"status", "in_progress"}, {"results", nullptr}});
        std::string events =
            next_event("response.output_item.added", {{"output_index", 0}, {"item", started}});
        for (const char* step : {"in_progress", "searching", "completed"}) {
            events += next_event(fmt::format("response.file_search_call.{}", step),
                                 {{"output_index", 0}, {"item_id", call.at("id")}});
        }
        return events + next_event("response.output_item.done", {{"output_index", 0}, {"item", call}});
    }

    [[nodiscard]] size_t output_index(size_t block) const { return block + (search_call_ ? 1 : 0); }

    // In these, a null `writer` leaves the logprobs out.

    [[nodiscard]] Json logprobs(TextTokens::Span tokens, JsonWriter* writer) const {
        return writer == nullptr || tokens.empty() ? Json::array()
                                                   : logprobs_json(tokens, vocabulary_, *writer);
    }

    [[nodiscard]] Json whole_part(size_t index, JsonWriter* writer) const {
        const ParsedReply::Block& block = reply_.blocks()[index];
        Json part = part_json(block.kind, block.text);
        if (block.kind != ParsedReply::Kind::text) return part;
        part["annotations"] = file_citations(attribution_.cite(block.text), block.text);
        part["logprobs"] = logprobs(text_tokens_.of(index), writer);
        return part;
    }

    [[nodiscard]] Json timings(const app::GenerationResult& answer) const {
        return timings_json(answer.summary, generation().prompt(0), vocabulary_);
    }

    [[nodiscard]] ResponsesTool tool_of(const ParsedReply::Block& call) const {
        const auto found = tools_.find(call.name);
        return found == tools_.end() ? ResponsesTool{.name = call.name} : found->second;
    }

    [[nodiscard]] std::string item_id(ParsedReply::Kind kind, size_t index) const {
        const char* of_text = kind == ParsedReply::Kind::text ? "msg" : "rs";
        return fmt::format("{}_{}{}", kind == ParsedReply::Kind::call ? "fc" : of_text, item_id_stem_, index);
    }

    [[nodiscard]] const char* end_status(size_t index) const {
        if (index + 1 < reply_.blocks().size()) return "completed";
        const bool is_cut = reply_.blocks()[index].kind == ParsedReply::Kind::call
                                ? reply_.is_in_call()
                                : response_.at("status") != "completed";
        return is_cut ? "incomplete" : "completed";
    }

    /// A block of the reply as an output item, either complete or as it first appears.
    [[nodiscard]] Json item_json(size_t index, bool is_whole, JsonWriter* writer) const {
        const ParsedReply::Block& block = reply_.blocks()[index];
        const std::string text = is_whole ? block.text : "";
        Json item = {{"id", item_id(block.kind, index)},
                     {"status", is_whole ? end_status(index) : "in_progress"}};
        if (block.kind != ParsedReply::Kind::call) {
            item.update(block.kind == ParsedReply::Kind::text
                            ? Json{{"type", "message"}, {"role", "assistant"}}
                            : Json{{"type", "reasoning"}, {"summary", Json::array()}});
            item["content"] = is_whole ? Json::array({whole_part(index, writer)}) : Json::array();
            if (is_whole && attribution_.lists_citations && block.kind == ParsedReply::Kind::text)
                item["citations"] = citations_json(attribution_, text);
            if (is_whole && has_opaque_reasoning_ && block.kind == ParsedReply::Kind::reasoning)
                item["encrypted_content"] = opaque_reasoning(text);
            return item;
        }
        const ResponsesTool tool = tool_of(block);
        if (tool.is_search) {
            item.update({{"type", "tool_search_call"},
                         {"call_id", block.id},
                         {"execution", "client"},
                         {"arguments", object_or_empty(text)}});
            return item;
        }
        item.update({{"type", tool.is_custom ? "custom_tool_call" : "function_call"},
                     {"call_id", block.id},
                     {"name", tool.name}});
        if (!tool.group.empty()) item["namespace"] = tool.group;
        if (tool.is_custom) {
            item["input"] = custom_tool_input(text);
        } else {
            item["arguments"] = text;
        }
        return item;
    }

    [[nodiscard]] Json with_output(JsonWriter* writer) const {
        Json response = response_;
        if (search_call_) response["output"].push_back(*search_call_);
        for (size_t index = 0; index < reply_.blocks().size(); ++index)
            response["output"].push_back(item_json(index, /*is_whole=*/true, writer));
        return response;
    }

    [[nodiscard]] Json usage(const app::GenerationResult& answer) const {
        const size_t generated = answer.summary.generated_tokens;
        const size_t reasoning =
            vocabulary_.tokenize(reply_.text_of(ParsedReply::Kind::reasoning), {}).size();
        return {{"input_tokens", answer.prompt_tokens()},
                {"input_tokens_details", {{"cached_tokens", answer.summary.cached_tokens}}},
                {"output_tokens", generated},
                {"output_tokens_details", {{"reasoning_tokens", std::min(reasoning, generated)}}},
                {"total_tokens", answer.prompt_tokens() + generated},
                {"prefix_cache", timings(answer).at("cache")}};
    }

    std::string events_for(std::span<const Progress> steps, const Json& extras) {
        std::string events;
        for (const auto& [change, tokens] : steps) {
            const auto add_item_event = [&](const char* type, bool is_whole) {
                events += next_event(type, {{"output_index", output_index(change.block)},
                                            {"item", item_json(change.block, is_whole, &writer_)}});
            };
            if (change.step == Step::opened) add_item_event("response.output_item.added", /*is_whole=*/false);
            if (const ParsedReply::Block& block = reply_.blocks()[change.block];
                block.kind != ParsedReply::Kind::call) {
                events += text_events(change, tokens, extras);
            } else if (!tool_of(block).is_search) {
                events += call_events(change, extras);
            }
            if (change.step == Step::closed) add_item_event("response.output_item.done", /*is_whole=*/true);
        }
        return events;
    }

    std::string text_events(const ParsedReply::Change& change, TextTokens::Span tokens, const Json& extras) {
        const ParsedReply::Block& block = reply_.blocks()[change.block];
        Json place = {{"item_id", item_id(block.kind, change.block)},
                      {"output_index", output_index(change.block)},
                      {"content_index", 0}};
        const std::string stem =
            block.kind == ParsedReply::Kind::text ? "response.output_text" : "response.reasoning_text";
        if (change.step == Step::opened)
            return next_event("response.content_part.added", place, {{"part", part_json(block.kind, "")}});
        if (change.step == Step::grew) {
            place.update({{"delta", change.text}, {"logprobs", logprobs(tokens, &writer_)}});
            return next_event(stem + ".delta", place, extras);
        }
        Json part = whole_part(change.block, nullptr);
        std::string events;
        size_t index = 0;
        for (const Json& annotation : part.value("annotations", Json::array())) {
            events += next_event("response.output_text.annotation.added", place,
                                 {{"annotation_index", index++}, {"annotation", annotation}});
        }
        events += next_event(
            stem + ".done", place,
            {{"text", block.text}, {"logprobs", logprobs(text_tokens_.of(change.block), &writer_)}});
        if (part.contains("logprobs")) part["logprobs"] = logprobs(text_tokens_.of(change.block), &writer_);
        return events + next_event("response.content_part.done", place, {{"part", part}});
    }

    std::string call_events(const ParsedReply::Change& change, const Json& extras) {
        const ParsedReply::Block& block = reply_.blocks()[change.block];
        const ResponsesTool tool = tool_of(block);
        if (change.step == Step::opened || (tool.is_custom && change.step == Step::grew)) return {};
        Json place = {{"item_id", item_id(block.kind, change.block)},
                      {"output_index", output_index(change.block)}};
        if (tool.is_custom) {  // Its input comes whole, once its JSON has been read.
            const Json input = custom_tool_input(block.text);
            const std::string delta =
                next_event("response.custom_tool_call_input.delta", place, {{"delta", input}});
            return delta + next_event("response.custom_tool_call_input.done", place, {{"input", input}});
        }
        if (change.step == Step::closed)
            return next_event("response.function_call_arguments.done", place,
                              {{"name", tool.name}, {"arguments", block.text}});
        place["delta"] = change.text;
        return next_event("response.function_call_arguments.delta", place, extras);
    }

    const model::Vocabulary& vocabulary_;
    chat::ReplyOptions form_;
    Attribution attribution_;
    ResponsesTools tools_;
    ResponseRecord record_;
    bool is_for_codex_;
    bool has_opaque_reasoning_;
    Json response_;                    ///< Without its output.
    std::optional<Json> search_call_;  ///< The first output item, if there is one.
    std::string item_id_stem_ = new_id("");
    ParsedReply reply_;
    TextTokens text_tokens_;
    JsonWriter writer_;  ///< For the next event.
    size_t events_ = 0;
};

}  // namespace

std::unique_ptr<Dialect> make_responses_dialect(ChatGeneration generation, ResponsesTools tools,
                                                ResponseRecord record, const Json& body,
                                                const HttpRequest& http, const app::LoadedModel& loaded) {
    return std::make_unique<ResponsesDialect>(std::move(generation), std::move(tools), std::move(record),
                                              body, http, loaded);
}

}  // namespace reprise::server
