#include "chat/render.h"

#include <algorithm>
#include <format>

#include "core/error.h"

namespace reprise::chat {
namespace {

constexpr std::string_view kBlankLine = "\n\n";

// The library's templates do not say where they put a message. So they are given a placeholder for it, which
// is then found and replaced. The white space around the message goes with it, since some of them trim that.
constexpr char kPlaceholder = '\x1A';

/// All of `content` but the white space at its ends.
engine::TextRange core_of(std::string_view content) {
    const size_t begin = content.find_first_not_of(kWhiteSpace);
    if (begin == std::string_view::npos) return {};
    return {.begin = begin, .end = content.find_last_not_of(kWhiteSpace) + 1};
}

std::string placeholder(size_t index) {
    return std::format("{0}{1}{0}", kPlaceholder, index);
}

std::string render_outline(const engine::ChatTemplate& format, std::span<const Message> messages) {
    std::vector<engine::ChatTemplate::Turn> turns;
    for (const Message& message : messages) {
        const std::string_view content = message.content;
        const auto [begin, end] = core_of(content);
        const std::string middle = begin == end ? "" : placeholder(turns.size());
        turns.push_back(
            {.role = std::string(name(message.role)),
             .content = std::format("{}{}{}", content.substr(0, begin), middle, content.substr(end))});
    }
    return format.render(turns);
}

/// Puts the documents at the start of the first message, and returns where each ends in it.
std::vector<size_t> open_with(std::vector<Message>& messages, std::span<const std::string> documents) {
    if (documents.empty()) return {};
    if (messages.empty() || messages.front().role != Role::system) {
        messages.insert(messages.begin(), {.role = Role::system});
    }
    std::string& system = messages.front().content;
    Rendering joined = render_completion("", documents);
    if (!system.empty()) joined.text.append(kBlankLine).append(system);
    system = std::move(joined.text);
    return joined.document_ends;
}

}  // namespace

Rendering render_chat(const engine::ChatTemplate& format, std::vector<Message> messages,
                      std::span<const std::string> documents) {
    const std::vector<size_t> document_ends = open_with(messages, documents);
    const std::string outline = render_outline(format, messages);

    Rendering rendering;
    rendering.document_ends.resize(documents.size());
    std::string_view rest = outline;
    size_t gap_begin = 0;
    for (size_t index = 0; index < messages.size(); ++index) {
        const auto& [role, content] = messages[index];
        const auto [begin, end] = core_of(content);
        if (begin == end) continue;
        const std::string wanted = placeholder(index);
        const size_t found = rest.find(wanted);
        if (found == std::string_view::npos) {
            throw Error(Fault::invalid, std::format("the chat template has no place for a {} message here: "
                                                    "change `messages`, or choose another --chat-template",
                                                    name(role)));
        }
        rendering.text += rest.substr(0, found);
        rest.remove_prefix(found + wanted.size());

        const size_t start = rendering.text.size();
        rendering.text.append(content, begin, end - begin);
        if (index > 0) rendering.gaps.push_back({.begin = gap_begin, .end = start});
        gap_begin = rendering.text.size();
        if (role != Role::assistant)
            rendering.literals.push_back({.begin = start, .end = rendering.text.size()});
        if (index == 0) {
            std::ranges::transform(document_ends, rendering.document_ends.begin(),
                                   [&](size_t at) { return start + std::clamp(at, begin, end) - begin; });
        }
    }
    rendering.text += rest;
    rendering.gaps.push_back({.begin = gap_begin, .end = rendering.text.size()});
    return rendering;
}

Rendering render_completion(std::string_view prompt, std::span<const std::string> documents) {
    Rendering rendering;
    for (const std::string& document : documents) {
        if (!rendering.document_ends.empty()) rendering.text += kBlankLine;
        rendering.text += document;
        rendering.document_ends.push_back(rendering.text.size());
    }
    if (!documents.empty()) rendering.literals.push_back({.begin = 0, .end = rendering.text.size()});
    rendering.text += prompt;
    return rendering;
}

}  // namespace reprise::chat
