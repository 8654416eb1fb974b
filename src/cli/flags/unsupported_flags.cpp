#include "cli/flags/unsupported_flags.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "cli/flags/flags.h"

namespace reprise::cli {
namespace {

using Treatment = UnsupportedFlags::Treatment;

std::vector<std::string> words_of(std::string_view text) {
    return text | std::views::split(' ') | std::ranges::to<std::vector<std::string>>();
}

bool lists(std::string_view names, std::string_view name) {
    return std::ranges::contains(words_of(names), name);
}

/// Null if `name` is none of theirs, or is also one of ours.
const UnsupportedFlags* find_unsupported(const std::string& name) {
    if (!name.starts_with('-') || flag_named(name) != nullptr) return nullptr;
    for (const UnsupportedFlags& flags : unsupported_flags()) {
        if (lists(flags.switches, name) || lists(flags.valued, name)) return &flags;
    }
    return nullptr;
}

/// How many of the arguments after one of our flags are its values, whatever they look like.
size_t values_of(const std::string& name) {
    const Flag* flag = flag_named(name);
    return flag == nullptr || flag->value.starts_with('[') ? 0 : words_of(flag->value).size();
}

void treat(const UnsupportedFlags& flags, const std::string& given_as, Translation& made) {
    if (flags.treatment == Treatment::refused)
        throw Error(ErrorKind::invalid, fmt::format("{} cannot be used, as {}", given_as, flags.text));
    if (flags.treatment == Treatment::expanded) {
        made.arguments.append_range(words_of(flags.text));
        return;
    }
    std::string warning = fmt::format("{} has no effect, as {}", given_as, flags.text);
    if (!std::ranges::contains(made.warnings, warning)) made.warnings.push_back(std::move(warning));
}

void read_variables(Translation& made) {
    for (const UnsupportedFlags& flags : unsupported_flags()) {
        if (flags.treatment == Treatment::expanded) continue;
        for (const std::string& name : words_of(fmt::format("{} {}", flags.switches, flags.valued))) {
            if (!name.starts_with("--") || flag_named(name) != nullptr) continue;
            const std::string variable = variable_for(name);
            const std::string_view value = environment(variable);
            const bool is_off = lists(flags.switches, name) && lists("0 false off disabled", value);
            if (!value.empty() && (!is_off || flags.treatment != Treatment::refused))
                treat(flags, variable, made);
        }
    }
}

}  // namespace

Translation translate_unsupported_flags(std::span<const std::string> arguments) {
    Translation made;
    if (!arguments.empty() && lists("serve check", arguments.front())) read_variables(made);
    while (!arguments.empty() && arguments.front() != "--") {
        const std::string& argument = arguments.front();
        std::string name = argument.substr(0, argument.find('='));
        const bool values_follow = name == argument;
        std::ranges::replace(name, '_', '-');
        size_t length = 1;
        if (const UnsupportedFlags* flags = find_unsupported(name)) {
            treat(*flags, name, made);
            if (values_follow && lists(flags->valued, name)) ++length;
            if (length > arguments.size()) throw Error(ErrorKind::invalid, name + " needs a value");
        } else {
            if (values_follow) length = std::min(1 + values_of(name), arguments.size());
            made.arguments.append_range(arguments.first(length));
        }
        arguments = arguments.subspan(length);
    }
    made.arguments.append_range(arguments);
    return made;
}

}  // namespace reprise::cli
