#include "extractor/css.h"

#include <fmt/format.h>

#include <map>
#include <ranges>

#include "base/strings.h"
#include "extractor/writer.h"

namespace reprise::extractor {
namespace {

/// By selector.
using Rules = std::map<std::string, std::string>;

std::string declared_value(std::string_view declarations, std::string_view property) {
    for (const auto part : std::views::split(declarations, ';')) {
        const std::string_view declaration(part);
        const size_t colon = declaration.find(':');
        if (colon != std::string_view::npos &&
            in_lower_case(trimmed(declaration.substr(0, colon))) == property)
            return in_lower_case(trimmed(declaration.substr(colon + 1, declaration.find('!') - colon - 1)));
    }
    return {};
}

void add_rules(std::string_view sheet, Rules& rules) {
    for (const auto part : std::views::split(sheet, '}')) {
        const std::string_view rule(part);
        const size_t brace = rule.find('{');
        if (brace == std::string_view::npos) continue;
        const std::string_view selectors = rule.substr(0, brace);
        for (const char* property : {"vertical-align", "top", "text-decoration", "text-decoration-line"}) {
            const std::string value = declared_value(rule.substr(brace + 1), property);
            if (value.empty()) continue;
            // What comes before the last slash is a comment.
            for (const auto selector : std::views::split(selectors.substr(selectors.rfind('/') + 1), ','))
                rules[std::string(trimmed(std::string_view(selector)))] +=
                    fmt::format(";{}:{}", property, value);
        }
    }
}

}  // namespace

std::string css(Node element, std::string_view property) {
    return declared_value(attribute(element, "style"), property);
}

void apply_style_sheets(Node page) {
    Rules rules;
    page.find_node([&](Node element) {
        if (is(element, "style")) add_rules(text_below(element), rules);
        std::string added;
        for (const auto name : std::views::split(rules.empty() ? "" : attribute(element, "class"), ' ')) {
            for (const char* tag : {"", element.name()}) {
                const auto rule = rules.find(fmt::format("{}.{}", tag, std::string_view(name)));
                if (rule != rules.end()) added += rule->second;
            }
        }
        if (added.empty()) return false;
        added.insert(0, attribute(element, "style"));
        element.remove_attribute("style");
        element.append_attribute("style") = added.c_str();
        return false;
    });
}

}  // namespace reprise::extractor
