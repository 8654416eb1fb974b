#include "cli/commands/streamed_answer.h"

#include <fmt/format.h>

#include <cstdio>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "base/utf8.h"
#include "cli/commands/request_fields.h"
#include "cli/commands/source_report.h"
#include "cli/terminal/progress_bar.h"
#include "cli/terminal/terminal.h"

namespace reprise::cli {
namespace {

/// Streams text, and ends its last line however the answer ends.
class Output {
public:
    Output(Stream stream, TextStyle style) : stream_(stream), style_(style) {}
    Output(const Output&) = delete;
    Output& operator=(const Output&) = delete;
    ~Output() { end_line(); }

    void write(std::string_view text) {
        print(text, style_, stream_);
        line_open_ = !text.ends_with('\n');
    }

    void end_line() noexcept {
        if (!std::exchange(line_open_, false)) return;
        std::FILE* file = stream_ == Stream::out ? stdout : stderr;
        std::ignore = std::fputc('\n', file);
        std::ignore = std::fflush(file);
    }

private:
    Stream stream_;
    TextStyle style_;
    bool line_open_ = false;
};

void show_progress(ProgressBar& bar, const std::string& activity, const Json& event) {
    if (const auto progress = event.find("prompt_progress"); progress != event.end())
        bar.update(activity, progress->at("processed"), progress->at("total"));
}

/// Adds a delta's part to the message's, and returns it.
std::string take(const Json& delta, const char* part, Json& message) {
    if (!delta.value(part, Json()).is_string()) return {};
    const std::string text = delta[part];
    if (!message.contains(part)) message[part] = "";
    message[part].get_ref<std::string&>() += text;
    return text;
}

/// The reply as it would have come without a stream.
Json receive_answer(Client& client, const Json& request, const std::string& activity, bool prints,
                    Json& message) {
    ProgressBar bar(ProgressBar::Unit::tokens);
    Output content(Stream::out, TextStyle::plain);
    Output reasoning(Stream::err, TextStyle::faint);
    Json finish_reason;
    Json search;
    Json citations;
    const auto on_event = [&](const Json& event) {
        show_progress(bar, activity, event);
        if (event.contains("search")) search = event["search"];
        for (const Json& choice : event.at("choices")) {
            if (choice.at("delta").contains("citations")) citations = choice["delta"]["citations"];
            if (!choice.at("finish_reason").is_null()) finish_reason = choice["finish_reason"];
            const std::string thought = take(choice.at("delta"), "reasoning_content", message);
            const std::string text = take(choice.at("delta"), "content", message);
            if (!prints || (thought.empty() && text.empty())) continue;
            bar.clear();
            if (!thought.empty()) reasoning.write(thought);
            if (text.empty()) continue;
            reasoning.end_line();
            content.write(text);
        }
    };
    Json reply = client.chat(request, on_event);
    if (!reply.contains("timings"))
        throw Error(ErrorKind::unavailable, "the answer broke off: check the server's log");
    reply["object"] = "chat.completion";
    reply["choices"] = Json::array({{{"finish_reason", finish_reason}, {"index", 0}, {"message", message}}});
    if (!citations.is_null()) reply["choices"][0]["message"]["citations"] = std::move(citations);
    if (!search.is_null()) reply["search"] = std::move(search);
    return reply;
}

std::string remark_on_length(Client& client, const Json& reply, const Options& options) {
    const bool is_cut = reply["choices"][0]["finish_reason"] == "length" &&
                        options.defaults.max_tokens != reply["timings"].at("predicted_n").get<size_t>();
    if (!is_cut) return "";
    const std::optional<std::string_view> flag = client.context_flag();
    if (!flag) return " The server's -c or -n cut the answer short.";
    return flag->empty() ? " The answer filled the model's whole context."
                         : fmt::format(" The answer filled the context: raise {}.", *flag);
}

/// Part of an answer is of some use to a reader, but of none to a program that expects a schema's JSON.
void require_whole_json(const Json& reply, const Options& options) {
    const Json& choice = reply["choices"][0];
    const Json value =
        Json::parse(choice["message"]["content"].get<std::string>(), nullptr, /*allow_exceptions=*/false);
    // Content that still has the reasoning in it does not parse as JSON, while a number that is cut short
    // does.
    const bool is_whole = choice["finish_reason"] == "length"
                              ? !value.is_discarded() && !value.is_number()
                              : !value.is_discarded() || !options.defaults.extracts_reasoning;
    if (is_whole) return;
    throw Error(ErrorKind::invalid,
                choice["finish_reason"] == "length"
                    ? "the answer was cut short, and does not satisfy the schema: raise -n or -c"
                    : "a stop string ended the answer, which does not satisfy the schema: remove it");
}

}  // namespace

Json opening_messages(const ClientOptions& options) {
    Json messages = Json::array();
    if (!options.system.empty()) messages.push_back({{"role", "system"}, {"content", options.system}});
    return messages;
}

Json user_message(const std::string& text) {
    if (text.empty() || !utf8::is_valid(text))
        throw Error(ErrorKind::invalid, "the question must be text in UTF-8, and not empty");
    return {{"role", "user"}, {"content", text}};
}

void print_answer(Client& client, const Options& options, Json request, const std::string& activity,
                  Json& message) {
    // A local model already has the flags as its defaults.
    if (!options.client.url.empty()) request.update(request_fields(options));
    request.update(
        {{"stream", true}, {"return_progress", true}, {"stream_options", {{"include_usage", true}}}});
    message = {{"role", "assistant"}, {"content", ""}};
    const Json reply = receive_answer(client, request, activity, !options.client.json, message);
    if (options.client.json) print_line(server::to_text(reply));
    if (const Json& answer = reply["choices"][0]["message"];
        answer.contains("citations") && !options.client.json)
        print_citations(answer["citations"], options.schema.empty() ? Stream::out : Stream::err);
    if (reply.contains("search")) remark(search_report(reply["search"]));
    remark(reuse_report(reply["timings"]) + remark_on_length(client, reply, options));
    if (!options.schema.empty()) require_whole_json(reply, options);
}

Json prefill(Client& client, const std::string& route, Json request, const std::string& activity) {
    // The streams of the other two APIs tell nothing of progress.
    const bool streams = !route.contains("/messages") && !route.contains("/responses");
    request.update({{"n_predict", 0},
                    {"n_cmpl", 1},
                    {"cache_prompt", true},
                    {"store", false},
                    {"stream", streams},
                    {"return_progress", true}});
    ProgressBar bar(ProgressBar::Unit::tokens);
    const Json reply =
        client.replay(route, request, [&](const Json& event) { show_progress(bar, activity, event); });
    if (!reply.contains("timings"))
        throw Error(ErrorKind::invalid, fmt::format("{} has read no prompt: check --route", route));
    return reply["timings"];
}

Json chat_about(Json documents) {
    return {{"document", std::move(documents)},
            {"messages", Json::array({{{"role", "user"}, {"content", ""}}})},
            {"last_turn", true}};
}

std::string reuse_report(const Json& timings) {
    const size_t reused = timings.at("cache_n");
    const size_t read = timings.at("prompt_n");
    const std::string source = timings.value(Json::json_pointer("/cache/source"), "the cache");
    return fmt::format("Reused {} of {} tokens{} and read {} in {:.2f} s.", reused, reused + read,
                       reused > 0 ? " from " + source : "", read,
                       timings.at("prompt_ms").get<double>() / 1000);
}

}  // namespace reprise::cli
