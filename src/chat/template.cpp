#include "chat/template.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "chat/tools/reasoning.h"
#include "chat/variables.h"
#include "model/llama/builtin_template.h"

namespace reprise::chat {
namespace {

/// llama.cpp's built-in formats do not report where they put a message. So each message is replaced by a
/// placeholder, which is then found in the output and replaced by the tagged text. The white space around the
/// message is passed along with the placeholder, since some formats trim it.
jinja::Text render_builtin(const model::BuiltinTemplate& builtin, const TemplateInput& input) {
    constexpr char kPlaceholder = '\x1A';
    std::vector<jinja::Text> cores;
    std::vector<model::BuiltinTemplate::Turn> turns;
    for (const TemplateMessage& turn : input.turns) {
        std::string outline = turn.content.bytes();
        if (const size_t begin = outline.find_first_not_of(kWhiteSpace); begin != std::string::npos) {
            const size_t end = outline.find_last_not_of(kWhiteSpace) + 1;
            outline.replace(begin, end - begin, fmt::format("{0}{1}{0}", kPlaceholder, cores.size()));
            cores.push_back(turn.content.slice(begin, end));
        }
        turns.push_back({.role = std::string(name(turn.role)), .content = std::move(outline)});
    }
    const std::string outline = builtin.render(turns, input.opens_answer);

    jinja::Text text;
    size_t done = 0;
    for (size_t at = 0; (at = outline.find(kPlaceholder, done)) != std::string::npos;) {
        text.append(std::string_view(outline).substr(done, at - done));
        done = outline.find(kPlaceholder, at + 1) + 1;
        text.append(cores.at(std::stoul(outline.substr(at + 1, done - at - 2))));
    }
    text.append(std::string_view(outline).substr(done));
    return text;
}

/// Templates that were rewritten for `llama-server` rely on it to set `enable_thinking`. They have no default
/// of their own, and without it they close the reasoning block of a model that was trained to reason.
bool needs_enable_thinking(const ChatTemplate& chat_template) try {
    const std::string& source = chat_template.source();
    if (!source.contains("enable_thinking") || source.contains("enable_thinking is") ||
        source.contains("enable_thinking |") || source.contains("enable_thinking|"))
        return false;
    const TemplateMessage question{.content = jinja::Text("Why?", 1)};
    const jinja::Text text = chat_template.render({.turns = {&question, 1}});
    if (text.tagged_ranges().empty()) return false;
    const std::string opening = text.bytes().substr(text.tagged_ranges().back().end);
    return tools::reasoning_after(chat_template.format(), opening).state == tools::Reasoning::State::closed;
} catch (const Error&) {
    return false;
}

}  // namespace

ChatTemplate::ChatTemplate(Options options) : options_(std::move(options)) {
    if (options_.runs_jinja && !std::ranges::contains(model::BuiltinTemplate::builtin_names(), source())) {
        try {
            format_ = tools::Format::of(program_.emplace(source()), source());
        } catch (const Error& failure) {
            error_ =
                fmt::format("the chat template cannot be read ({}): give another with --chat-template-file",
                            failure.what());
        }
    }
    capabilities_ = detect_capabilities(
        [this](const TemplateInput& input, const TemplateCapabilities& capabilities) {
            return render(input, capabilities);
        },
        format_);
    capabilities_.wants_thinking = needs_enable_thinking(*this);
    if (program_ && !options_.tool_source.empty()) {
        Options other = options_;
        other.source = std::exchange(other.tool_source, {});
        for_tools_ = std::make_unique<ChatTemplate>(std::move(other));
    }
}

void ChatTemplate::require_usable() const {
    if (!error_.empty()) throw Error(ErrorKind::unsupported, error_);
    if (!program_) model::BuiltinTemplate(source()).require_known();
}

jinja::Text ChatTemplate::render(const TemplateInput& input) const {
    require_usable();
    try {
        return render(input, capabilities_);
    } catch (const Error& failure) {
        throw Error(ErrorKind::invalid,
                    fmt::format("the chat template refuses these `messages`: {}", failure.what()));
    }
}

jinja::Text ChatTemplate::render(const TemplateInput& input, const TemplateCapabilities& capabilities) const {
    if (!program_) return render_builtin(model::BuiltinTemplate(source()), input);
    jinja::Dict variables{{"bos_token", options_.bos_token}, {"eos_token", options_.eos_token}};
    const std::time_t now = options_.now.value_or(std::time(nullptr));
    add_date(variables, now);
    add_variables(variables, input, capabilities, format_.replay());
    return program_->render(std::move(variables), {.now = now});
}

}  // namespace reprise::chat
