#include "chat/jinja/arguments.h"

#include <algorithm>
#include <string>

#include "chat/jinja/comparison.h"
#include "chat/jinja/errors.h"
#include "chat/jinja/objects.h"

namespace reprise::jinja {

const Value& Parameter::value() const {
    if (!given) fail("the argument '" + std::string(name) + "' is missing");
    return *given;
}

bool Parameter::flag(bool fallback) const {
    return given ? is_true(*given) : fallback;
}

int64_t Parameter::integer() const {
    if (!value().is_integral()) fail_type("'" + std::string(name) + "' must be an integer, not", value());
    return value().integer();
}

const Text& Parameter::text() const {
    if (!value().is(Kind::string)) fail_type("'" + std::string(name) + "' must be a string, not", value());
    return value().text();
}

std::optional<std::string_view> Parameter::bytes_if_set() const {
    return is_set() ? std::optional(bytes()) : std::nullopt;
}

void Arguments::fill(std::span<Parameter> parameters) const {
    if (positional.size() > parameters.size()) {
        fail("too many arguments: at most " + std::to_string(parameters.size()) + " can be given");
    }
    for (size_t index = 0; index < positional.size(); ++index) parameters[index].given = &positional[index];
    for (const auto& [key, value] : keywords) {
        const std::string& name = key.text().bytes();
        const auto parameter = std::ranges::find(parameters, name, &Parameter::name);
        if (parameter == parameters.end()) fail("there is no parameter '" + name + "'");
        if (parameter->given) fail("the argument '" + name + "' is given twice");
        parameter->given = &value;
    }
}

Function find_builtin(std::span<const Builtin> table, std::string_view name) {
    const auto builtin = std::ranges::find(table, name, &Builtin::name);
    return builtin == table.end() ? nullptr : builtin->function;
}

}  // namespace reprise::jinja
