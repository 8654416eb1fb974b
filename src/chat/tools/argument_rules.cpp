#include "chat/tools/argument_rules.h"

#include <fmt/format.h>

#include <algorithm>

#include <utility>
#include <vector>

#include "chat/tools/gbnf.h"
#include "chat/tools/pattern.h"
#include "chat/tools/text.h"

namespace reprise::tools {
namespace {

using json_schema::literal;
using json_schema::Notation;
using json_schema::Type;
using json_schema::Types;
using Style = ArgumentSyntax::Style;

class ArgumentRules {
public:
    ArgumentRules(json_schema::Builder& builder, const ArgumentSyntax& syntax,
                  const json_schema::Schema& schema, Spelling spelling)
        : builder_(builder), syntax_(syntax), spelling_(spelling), schema_(schema) {}

    std::string run() {
        if (syntax_.style == Style::json) return builder_.rule_for(schema_, {Type::object}, notation());

        // This throws if nothing satisfies the schema. The rules that it builds are for JSON, and are
        // discarded.
        json_schema::Builder probe;
        probe.rule_for(schema_, {Type::object});
        std::vector<json_schema::Property> properties = probe.properties(schema_);
        if (syntax_.sorts_keys) std::ranges::sort(properties, {}, &json_schema::Property::name);

        std::vector<json_schema::MemberRule> members;
        members.reserve(properties.size());
        for (const json_schema::Property& property : properties)
            members.push_back({member(literal(property.name), &property), property.required});
        // Unlisted arguments are not constrained by any schema, so a strict tool allows them only if it lists
        // no properties.
        const bool has_others = probe.invites_others(schema_) && (!schema_.is_strict() || properties.empty());
        const std::string other = has_others ? member("[a-zA-Z0-9_.-]+", nullptr) : "";
        builder_.relax_whole_object(schema_, has_others);

        const bool is_tagged = syntax_.style == Style::tagged;
        std::vector<std::string> ways;
        if (has_others || !members.empty())
            ways.push_back(builder_.some_of(members, other, is_tagged ? "" : syntax_.comma));
        if (std::ranges::none_of(properties, &json_schema::Property::required))
            ways.push_back(maybe(syntax_.no_arguments));
        std::string all = either(ways);
        if (is_tagged) return all;
        return fmt::format("{} {} {}", literal(syntax_.brackets.open), all, literal(syntax_.brackets.close));
    }

private:
    /// How the template writes values that are not raw strings.
    [[nodiscard]] Notation notation() const {
        Notation notation{.sorts_keys = syntax_.sorts_keys, .allows_any_order = true};
        // If the template indents its JSON, the white space is left to the model.
        if (spelling_ == Spelling::exact && !syntax_.comma.contains('\n')) {
            notation.comma = syntax_.comma;
            notation.colon = syntax_.assignment.contains(':') ? syntax_.assignment : ": ";
        }
        if (syntax_.style != Style::literal) return notation;
        notation.open_quote = notation.close_quote = syntax_.quote;
        notation.has_escapes = syntax_.quote.size() == 1;
        notation.has_bare_keys = syntax_.brackets.open == "{";
        return notation;
    }

    /// The rule for a key and its value. Without a property, any value is allowed.
    std::string member(const std::string& key, const json_schema::Property* property) {
        const Types types = property ? property->types : Types::all();
        const Types scalars = types & Types{Type::null, Type::boolean, Type::number};
        const Types containers = types & Types{Type::array, Type::object};
        std::vector<std::string> values;
        add_values(values, property, scalars, /*is_scalar=*/true);
        add_values(values, property, containers, /*is_scalar=*/false);

        if (syntax_.style == Style::literal) {
            if (types.has(Type::string)) values.push_back(rule(property, {Type::string}, notation()));
            return builder_.add_rule(
                "m", fmt::format("{} {} {}", key, literal(syntax_.assignment), either(values)));
        }
        const auto with_key = [&](std::string_view pattern) { return spelled(pattern, {{kKey, key}}); };
        std::vector<std::string> forms;
        if (!values.empty()) {
            forms.push_back(fmt::format("{} {} {}", with_key(syntax_.non_string.open), either(values),
                                        with_key(syntax_.non_string.close)));
        }
        if (types.has(Type::string)) {
            const Notation raw{
                .open_quote = "",
                .close_quote = replaced(syntax_.string.close, {&kKey, 1}, property ? property->name : ""),
                .has_escapes = false};
            forms.push_back(with_key(syntax_.string.open) + " " + rule(property, {Type::string}, raw));
        }
        return builder_.add_rule("m", either(forms));
    }

    void add_values(std::vector<std::string>& values, const json_schema::Property* property, Types types,
                    bool is_scalar) {
        if (types.empty()) return;
        const Notation plain = notation();
        Notation printed = plain;
        if (is_scalar || syntax_.style == Style::literal || syntax_.python_containers) {
            printed.has_python_booleans = syntax_.python_booleans;
            printed.has_python_null = syntax_.python_null;
        }
        if (!is_scalar && syntax_.python_containers) printed.open_quote = printed.close_quote = "'";

        values.push_back(rule(property, types, printed));
        if (spelling_ == Spelling::exact) return;
        if (std::string other = rule(property, types, plain); other != values.back())
            values.push_back(std::move(other));
    }

    std::string rule(const json_schema::Property* property, Types types, const Notation& notation) {
        if (property) return builder_.rule_for(schema_, property->name, types, notation);
        return builder_.rule_for(json_schema::Schema("{}"), types, notation);
    }

    json_schema::Builder& builder_;
    const ArgumentSyntax& syntax_;
    Spelling spelling_;
    const json_schema::Schema& schema_;
};

}  // namespace

std::string add_argument_rules(json_schema::Builder& builder, const ArgumentSyntax& syntax,
                               const json_schema::Schema& schema, Spelling spelling) {
    return ArgumentRules(builder, syntax, schema, spelling).run();
}

}  // namespace reprise::tools
