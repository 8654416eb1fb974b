#include "server/openai/responses_dialect.h"

#include <fmt/format.h>

#include <ctime>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "base/os/machine.h"
#include "server/attribution_json.h"
#include "server/http/errors.h"
#include "server/openai/file_search.h"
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
                     {"store", false},
                     {"tools", Json::array()},
                     {"tool_choice", "auto"},
                     {"parallel_tool_calls", true}};
    size_t repeated = 0;
    for (const char* name : {"tools", "tool_choice", "parallel_tool_calls", "max_output_tokens", "metadata",
                             "temperature", "top_p", "text"}) {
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

class ResponsesDialect final : public Dialect {
public:
    ResponsesDialect(ChatGeneration generation, ResponsesTools tools, const Json& body,
                     const app::LoadedModel& loaded)
        : Dialect(std::move(generation.generation)),
          vocabulary_(loaded.model.vocabulary()),
          form_(std::move(generation.form)),
          attribution_(std::move(generation.attribution)),
          tools_(std::move(tools)),
          response_(new_response(body, loaded.name)),
          reply_(form_) {
        add_relaxed_keywords(response_, this->generation());
        add_search(response_, attribution_);
        if (attribution_.file_search) search_call_ = file_search_call(*attribution_.file_search, Field(body));
    }

    [[nodiscard]] Json reply(std::span<const app::GenerationResult> answers,
                             JsonWriter& /*writer*/) const override {
        Json response = finished(answers.front(), ParsedReply::of(form_, answers.front().text));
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
        if (!so_far.tokens.empty()) return events_for(reply_.read(so_far.newest_text()), extras);
        return extras.empty() ? "" : next_event("response.in_progress", {{"response", response_}}, extras);
    }

    // Codex takes `response.incomplete` for an error, and the SDK's helper waits for `response.completed`. So
    // an answer that is cut short ends with that too, and says so in its status.
    std::string ending_events(size_t /*index*/, const app::GenerationResult& answer) override {
        const std::string rest = events_for(reply_.finish(), Json::object());
        return rest + next_event("response.completed",
                                 {{"response", finished(answer, reply_)}, {"timings", timings(answer)}});
    }

    std::string failure_events(const std::exception& failure) override {
        Json response = response_;
        response["status"] = "failed";
        response["error"] = Json::parse(error_response(failure, ErrorStyle::responses).json).at("error");
        return next_event("response.failed", {{"response", std::move(response)}});
    }

    std::string heartbeat_event() override {
        return next_event("response.in_progress", {{"response", response_}});
    }

    [[nodiscard]] bool streams_overflow() const override { return true; }

private:
    std::string next_event(std::string_view type, Json members, const Json& extras = Json::object()) {
        members["sequence_number"] = events_++;
        members.update(extras);
        return typed_event(type, members);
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

    [[nodiscard]] Json whole_part(const ParsedReply::Block& block) const {
        Json part = part_json(block.kind, block.text);
        if (block.kind == ParsedReply::Kind::text)
            part["annotations"] = file_citations(attribution_.cite(block.text), block.text);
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

    /// A block of the reply as an output item, either complete or as it first appears.
    [[nodiscard]] Json item_json(const ParsedReply& reply, size_t index, bool is_whole) const {
        const ParsedReply::Block& block = reply.blocks()[index];
        const std::string text = is_whole ? block.text : "";
        Json item = {{"id", item_id(block.kind, index)}, {"status", is_whole ? "completed" : "in_progress"}};
        if (block.kind != ParsedReply::Kind::call) {
            item.update(block.kind == ParsedReply::Kind::text
                            ? Json{{"type", "message"}, {"role", "assistant"}}
                            : Json{{"type", "reasoning"}, {"summary", Json::array()}});
            item["content"] = is_whole ? Json::array({whole_part(block)}) : Json::array();
            if (is_whole && attribution_.lists_citations && block.kind == ParsedReply::Kind::text)
                item["citations"] = citations_json(attribution_, text);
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
            item["input"] = object_or_empty(text).value("input", Json(""));
        } else {
            item["arguments"] = text;
        }
        if (is_whole && index + 1 == reply.blocks().size() && reply.is_in_call())
            item["status"] = "incomplete";
        return item;
    }

    [[nodiscard]] Json finished(const app::GenerationResult& answer, const ParsedReply& reply) const {
        Json response = response_;
        if (search_call_) response["output"].push_back(*search_call_);
        for (size_t index = 0; index < reply.blocks().size(); ++index)
            response["output"].push_back(item_json(reply, index, /*is_whole=*/true));
        response["status"] = answer.is_cut_short() ? "incomplete" : "completed";
        if (answer.is_cut_short()) response["incomplete_details"] = {{"reason", "max_output_tokens"}};
        const size_t generated = answer.summary.generated_tokens;
        const size_t reasoning = vocabulary_.tokenize(reply.text_of(ParsedReply::Kind::reasoning), {}).size();
        response["usage"] = {
            {"input_tokens", answer.prompt_tokens()},
            {"input_tokens_details", {{"cached_tokens", answer.summary.cached_tokens}}},
            {"output_tokens", generated},
            {"output_tokens_details", {{"reasoning_tokens", std::min(reasoning, generated)}}},
            {"total_tokens", answer.prompt_tokens() + generated},
            {"prefix_cache", timings(answer).at("cache")}};
        return response;
    }

    std::string events_for(std::span<const ParsedReply::Change> changes, const Json& extras) {
        std::string events;
        for (const ParsedReply::Change& change : changes) {
            const auto add_item_event = [&](const char* type, bool is_whole) {
                events += next_event(type, {{"output_index", output_index(change.block)},
                                            {"item", item_json(reply_, change.block, is_whole)}});
            };
            if (change.step == Step::opened) add_item_event("response.output_item.added", /*is_whole=*/false);
            if (const ParsedReply::Block& block = reply_.blocks()[change.block];
                block.kind != ParsedReply::Kind::call) {
                events += text_events(change, extras);
            } else if (!tool_of(block).is_search) {
                events += call_events(change, extras);
            }
            if (change.step == Step::closed) add_item_event("response.output_item.done", /*is_whole=*/true);
        }
        return events;
    }

    std::string text_events(const ParsedReply::Change& change, const Json& extras) {
        const ParsedReply::Block& block = reply_.blocks()[change.block];
        Json place = {{"item_id", item_id(block.kind, change.block)},
                      {"output_index", output_index(change.block)},
                      {"content_index", 0}};
        const std::string stem =
            block.kind == ParsedReply::Kind::text ? "response.output_text" : "response.reasoning_text";
        if (change.step == Step::opened)
            return next_event("response.content_part.added", place, {{"part", part_json(block.kind, "")}});
        if (change.step == Step::grew) {
            place.update({{"delta", change.text}, {"logprobs", Json::array()}});
            return next_event(stem + ".delta", place, extras);
        }
        const Json part = whole_part(block);
        std::string events;
        size_t index = 0;
        for (const Json& annotation : part.value("annotations", Json::array())) {
            events += next_event("response.output_text.annotation.added", place,
                                 {{"annotation_index", index++}, {"annotation", annotation}});
        }
        events += next_event(stem + ".done", place, {{"text", block.text}, {"logprobs", Json::array()}});
        return events + next_event("response.content_part.done", place, {{"part", part}});
    }

    std::string call_events(const ParsedReply::Change& change, const Json& extras) {
        const ParsedReply::Block& block = reply_.blocks()[change.block];
        const ResponsesTool tool = tool_of(block);
        if (change.step == Step::opened || tool.is_custom) return {};
        Json place = {{"item_id", item_id(block.kind, change.block)},
                      {"output_index", output_index(change.block)}};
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
    Json response_;
    std::optional<Json> search_call_;  ///< The first output item, if there is one.
    std::string item_id_stem_ = new_id("");
    ParsedReply reply_;  ///< Only used for a stream.
    size_t events_ = 0;
};

}  // namespace

std::unique_ptr<Dialect> make_responses_dialect(ChatGeneration generation, ResponsesTools tools,
                                                const Json& body, const app::LoadedModel& loaded) {
    return std::make_unique<ResponsesDialect>(std::move(generation), std::move(tools), body, loaded);
}

}  // namespace reprise::server
