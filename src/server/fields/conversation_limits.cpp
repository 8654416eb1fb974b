#include "server/fields/conversation_limits.h"

#include <fmt/format.h>

#include <algorithm>
#include <string_view>
#include <vector>

#include "app/context_limit.h"
#include "server/fields/limits.h"

namespace reprise::server {
namespace {

/// Refuses a conversation with too many tools, arguments or variables. Each becomes a template value of
/// hundreds of bytes.
void limit_template_values(const chat::Conversation& conversation, const Field& field) {
    constexpr ptrdiff_t kMaxValues = 400'000;
    ptrdiff_t values = 0;
    const auto count = [&](std::string_view json) {
        values +=
            std::ranges::count_if(json, [](char mark) { return mark == ',' || mark == '[' || mark == '{'; });
    };
    for (const tools::Tool& tool : conversation.tools) count(tool.parameters);
    for (const auto& [name, json] : conversation.variables) count(json);
    for (const chat::Message& message : conversation.messages) {
        for (const tools::ToolCall& call : message.calls) count(call.arguments);
    }
    if (values > kMaxValues) {
        field.refuse(fmt::format(
            "has more than {} JSON values in its calls, tools and `chat_template_kwargs`: send fewer",
            kMaxValues));
    }
}

}  // namespace

void limit_size(const chat::Conversation& conversation, const Field& field, const app::LoadedModel& loaded) {
    std::vector<std::string_view> texts;
    texts.reserve(2 * conversation.documents.size());
    for (const chat::PromptDocument& document : conversation.documents)
        texts.insert(texts.end(), {document.text, document.name});
    for (const tools::Tool& tool : conversation.tools)
        texts.insert(texts.end(), {tool.name, tool.description, tool.parameters});
    constexpr size_t kMaxParts = 65'536;
    size_t parts = 0;
    for (const chat::Message& message : conversation.messages) {
        parts += message.parts.size();
        if (parts > kMaxParts)
            field.refuse(fmt::format("has more than {} parts in all: join some", kMaxParts));
        texts.insert(texts.end(), {message.reasoning, message.call_id, message.tool_name, message.speaker});
        for (const chat::Part& part : message.parts) {
            texts.push_back(part.text);
            if (part.document_name) texts.push_back(*part.document_name);
        }
        for (const tools::ToolCall& call : message.calls)
            texts.insert(texts.end(), {call.id, call.name, call.arguments});
    }
    for (const auto& [name, json] : conversation.variables) texts.push_back(json);
    limit_template_values(conversation, field);
    if (app::bytes_of(texts) <= kMaxPromptBytes) return;
    // Report an overflow in preference to the size limit, since only that makes an agent shorten its history.
    app::require_room(loaded.model.vocabulary(), texts, loaded.scheduler.properties().context);
    limit_text(field, app::bytes_of(texts));
}

}  // namespace reprise::server
