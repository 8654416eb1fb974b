#include "chat/shown_tools.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "base/error.h"
#include "base/os/machine.h"
#include "chat/jinja/to_json.h"
#include "chat/shown_schema.h"

namespace reprise::chat {
namespace {

using jinja::Dict;
using jinja::Value;
using WordCounts = std::map<std::string, int>;

// The bytes that writing references out may add.
constexpr size_t kMaxAddedToTool = 64 * 1024UZ;
constexpr size_t kMaxAddedToRequest = kMiB;

std::string schema_text(const Value& schema) {
    return jinja::to_json(schema, {}).bytes();
}

/// The strings of the tool that the template prints. Absent if it fails.
std::optional<WordCounts> printed_words(const ChatTemplate& chat_template, const tools::Tool& tool) try {
    const TemplateMessage question{.content = jinja::Text("Why?")};
    const jinja::Text text =
        chat_template.render({.turns = {&question, 1}, .tools = {&tool, 1}, .tools_tag = 1});
    WordCounts words;
    for (const auto& [begin, end, tag] : text.tagged_ranges())
        ++words[text.bytes().substr(begin, end - begin)];
    return words;
} catch (const Error&) {
    return std::nullopt;
}

/// Counts what a model must see to write valid arguments: names, allowed values and choices of schema. A
/// keyword stands for what cannot be traced through a template.
void count_needed_words(const Value& schema, WordCounts& words) {
    if (!schema.is(Value::Kind::dict)) return;
    if (schema.dict().find("anyOf") != nullptr) words["anyOf"] = 1;
    if (const Value* values = member_of(schema.dict(), "enum", Value::Kind::list)) {
        for (const Value& value : values->list()) {
            if (value.is_number()) words["enum"] = 1;
            if (value.is(Value::Kind::string) && !value.text().empty()) ++words[value.text().bytes()];
        }
    }
    if (const Value* properties = member_of(schema.dict(), "properties", Value::Kind::dict)) {
        for (const auto& [name, property] : properties->dict()) {
            ++words[name.text().bytes()];
            count_needed_words(property, words);
        }
    }
    if (const Value* choices = member_of(schema.dict(), "oneOf", Value::Kind::list)) {
        for (const Value& choice : choices->list()) count_needed_words(choice, words);
    }
    for (const char* key : {"items", "additionalProperties"}) {
        if (const Value* part = schema.dict().find(key)) count_needed_words(*part, words);
    }
}

/// A name in a list of the required ones does not show that its property is printed.
Value without_required(const Value& value) {
    if (!value.is(Value::Kind::dict)) return value;
    Dict rest;
    for (const auto& [key, member] : value.dict()) {
        if (key.text().bytes() != "required" || !member.is(Value::Kind::list))
            rest.set(key, without_required(member));
    }
    return rest;
}

/// The part of `schema` that the template does not print in full: some of its properties, or all of it.
Dict hidden_part(const ChatTemplate& chat_template, const Dict& schema) {
    WordCounts printed =
        printed_words(chat_template, {.name = "?", .parameters = schema_text(without_required(schema))})
            .value_or(WordCounts());
    WordCounts needed;
    count_needed_words(schema, needed);
    const auto hides = [&](const Dict& part) {
        WordCounts words;
        count_needed_words(part, words);
        return std::ranges::any_of(
            words, [&](const auto& word) { return printed[word.first] < needed[word.first]; });
    };
    Dict rest = schema;
    rest.erase("properties");
    if (hides(rest)) return schema;
    Dict hidden;
    if (const Value* properties = member_of(schema, "properties", Value::Kind::dict)) {
        for (const auto& [name, property] : properties->dict()) {
            if (hides({{"properties", Dict{{name, property}}}})) hidden.set(name, property);
        }
    }
    return hidden.empty() ? hidden : Dict{{"properties", std::move(hidden)}};
}

void describe_arguments(tools::Tool& tool, std::string_view schema) {
    tool.description += fmt::format("{}Its arguments also follow this JSON schema: {}",
                                    tool.description.empty() ? "" : " ", schema);
}

tools::Tool shown_tool(const ChatTemplate& chat_template, const tools::Tool& given, size_t& budget) {
    const bool prints_json = chat_template.capabilities().prints_schemas;
    if (prints_json && printed_words(chat_template, given)) return given;
    tools::Tool tool = given;
    try {
        const Dict whole =
            written_out(given.parameters.empty() ? R"({"properties": {}})" : given.parameters, budget);
        for (const bool is_simplified : {false, true}) {
            Dict schema = whole;
            if (is_simplified) {
                schema.set("type", "object");
                schema = simplified(schema);
            }
            tool.parameters = schema_text(schema);
            if (!printed_words(chat_template, tool)) continue;
            const Dict hidden = prints_json ? Dict() : hidden_part(chat_template, schema);
            if (!hidden.empty()) describe_arguments(tool, schema_text(hidden));
            return tool;
        }
    } catch (const Error&) {
        tool = given;  // It is too large to rewrite.
        if (printed_words(chat_template, tool)) return tool;
    }
    tool.parameters = schema_text(simplified({{"type", "object"}}));
    describe_arguments(tool, given.parameters);
    return printed_words(chat_template, tool) ? tool : given;
}

}  // namespace

std::vector<tools::Tool> shown_tools(const ChatTemplate& chat_template, std::span<const tools::Tool> tools) {
    std::vector<tools::Tool> shown;
    size_t left = kMaxAddedToRequest;
    for (const tools::Tool& tool : tools) {
        size_t budget = std::min(left, kMaxAddedToTool);
        left -= budget;
        shown.push_back(shown_tool(chat_template, tool, budget));
        left += budget;
    }
    return shown;
}

}  // namespace reprise::chat
