#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "chat/jinja/value.h"

namespace reprise::jinja {

/// A parameter of a built-in function, and the argument passed for it. The getters fail if the argument has
/// the wrong type. Those without a fallback also fail if it is missing, and those with one treat none as
/// missing.
struct Parameter {
    std::string_view name;
    const Value* given = nullptr;

    [[nodiscard]] bool is_set() const { return given != nullptr && !given->is(Value::Kind::none); }
    [[nodiscard]] const Value& value() const;
    [[nodiscard]] Value value_or(const Value& fallback) const { return given ? *given : fallback; }
    [[nodiscard]] bool flag(bool fallback = false) const;
    [[nodiscard]] int64_t integer() const;
    [[nodiscard]] int64_t integer_or(int64_t fallback) const { return is_set() ? integer() : fallback; }
    [[nodiscard]] const Text& text() const;
    [[nodiscard]] std::string_view bytes() const { return text().bytes(); }
    [[nodiscard]] std::optional<std::string_view> bytes_if_set() const;
};

/// The arguments of a call.
class Arguments {
public:
    List positional;
    Dict keywords;

    /// Matches the arguments to parameters of these names, and fails if any is left over. The result points
    /// into this.
    ///
    ///     const auto [separator, limit] = arguments.bind("sep", "maxsplit");
    template <class... Names>
    [[nodiscard]] auto bind(Names... names) const {
        std::array<Parameter, sizeof...(Names)> parameters{Parameter{names}...};
        fill(parameters);
        return parameters;
    }

    void expect_none() const { fill({}); }

private:
    void fill(std::span<Parameter> parameters) const;
};

/// A filter, test or method, and the value that it is applied to.
using Function = Value (*)(const Value& self, const Arguments& arguments);

struct Builtin {
    std::string_view name;
    Function function;
};

/// Null if absent.
Function find_builtin(std::span<const Builtin> table, std::string_view name);

}  // namespace reprise::jinja
