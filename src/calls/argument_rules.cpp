#include "calls/argument_rules.h"

#include <algorithm>
#include <format>
#include <map>
#include <utility>
#include <vector>

#include "calls/gbnf.h"
#include "calls/pattern.h"
#include "calls/text.h"

namespace reprise::calls {
namespace {

using schema::literal;
using schema::Notation;
using schema::Type;
using schema::Types;
using Style = ArgumentSyntax::Style;

/// To allow an optional argument anywhere but only once doubles the rules. Any more may be repeated.
constexpr size_t kMaxCounted = 3;

/// Rules for required members in their order, and optional ones anywhere among them.
class Members {
public:
    Members(schema::Builder& builder, std::string_view separator)
        : builder_(builder), separator_(separator.empty() ? "" : literal(separator)) {}

    void add_required(std::string rule) { required_.push_back(std::move(rule)); }
    void add_optional(std::string rule) {
        (counted_.size() < kMaxCounted ? counted_ : repeatable_).push_back(std::move(rule));
    }
    void add_repeatable(std::string rule) { repeatable_.push_back(std::move(rule)); }

    /// `none` is what to write if there are no members.
    std::string finish(std::string_view none) {
        if (!repeatable_.empty()) any_repeatable_ = builder_.add_rule("optional", either(repeatable_));
        // From the end, so that no rule waits for a long chain of others.
        for (size_t written = required_.size(); written > 0; --written) rest(written, 0);
        std::vector<std::string> ways = next(0, 0);
        if (!repeatable_.empty()) ways.push_back(any_repeatable_ + " " + rest(0, 0));
        if (required_.empty()) ways.push_back(maybe(none));
        return either(ways);
    }

private:
    /// `used` has a bit for each counted member.
    std::vector<std::string> next(size_t written, unsigned used) {
        std::vector<std::string> ways;
        if (written < required_.size()) ways.push_back(required_[written] + " " + rest(written + 1, used));
        for (size_t index = 0; index < counted_.size(); ++index) {
            const unsigned bit = 1U << index;
            if ((used & bit) == 0) ways.push_back(counted_[index] + " " + rest(written, used | bit));
        }
        return ways;
    }

    std::string rest(size_t written, unsigned used) {
        if (const auto known = rests_.find({written, used}); known != rests_.end()) return known->second;
        std::string body = repeatable_.empty() ? "" : std::format("({} {})* ", separator_, any_repeatable_);
        if (const std::vector<std::string> ways = next(written, used); !ways.empty())
            body += std::format("({} {}){}", separator_, either(ways), written < required_.size() ? "" : "?");
        return rests_[{written, used}] = body.empty() ? "" : builder_.add_rule("r", body);
    }

    schema::Builder& builder_;
    std::string separator_;
    std::vector<std::string> required_;
    std::vector<std::string> counted_;
    std::vector<std::string> repeatable_;
    std::string any_repeatable_;
    std::map<std::pair<size_t, unsigned>, std::string> rests_;
};

Types among(Types types, Types wanted) {
    return types &= wanted;
}

class ArgumentRules {
public:
    ArgumentRules(schema::Builder& builder, const ArgumentSyntax& syntax, const Tool& tool, Spelling spelling)
        : builder_(builder),
          syntax_(syntax),
          spelling_(spelling),
          schema_(is_blank(tool.parameters) ? "{}" : tool.parameters, schema::Mistakes::ignore) {}

    std::string run() {
        if (syntax_.style == Style::json) return builder_.rule_for(schema_, {Type::object}, notation());
        std::vector<schema::Property> properties = builder_.properties(schema_);
        if (syntax_.sorts_keys) std::ranges::sort(properties, {}, &schema::Property::name);

        const bool is_tagged = syntax_.style == Style::tagged;
        Members members(builder_, is_tagged ? "" : syntax_.comma);
        for (const schema::Property& property : properties) {
            std::string rule = member(literal(property.name), &property);
            if (property.required) {
                members.add_required(std::move(rule));
            } else {
                members.add_optional(std::move(rule));
            }
        }
        if (builder_.invites_others(schema_)) members.add_repeatable(member("[a-zA-Z0-9_.-]+", nullptr));

        const std::string all = members.finish(syntax_.no_arguments);
        if (is_tagged) return all;
        return std::format("{} {} {}", literal(syntax_.brackets.open), all, literal(syntax_.brackets.close));
    }

private:
    /// How the template writes values that are not raw strings.
    [[nodiscard]] Notation notation() const {
        Notation notation{.sorts_keys = syntax_.sorts_keys};
        // One that indents is left to the model.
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

    /// A key and its value. Without a property, the value may be any.
    std::string member(const std::string& key, const schema::Property* property) {
        const Types types = property ? property->types : Types::all();
        const Types scalars = among(types, {Type::null, Type::boolean, Type::number});
        const Types containers = among(types, {Type::array, Type::object});
        std::vector<std::string> values;
        add_values(values, property, scalars, /*is_scalar=*/true);
        add_values(values, property, containers, /*is_scalar=*/false);

        if (syntax_.style == Style::literal) {
            if (types.has(Type::string)) values.push_back(rule(property, {Type::string}, notation()));
            return builder_.add_rule(
                "m", std::format("{} {} {}", key, literal(syntax_.assignment), either(values)));
        }
        const auto with_key = [&](std::string_view pattern) { return spelled(pattern, {{kKey, key}}); };
        std::vector<std::string> forms;
        if (!values.empty()) {
            forms.push_back(std::format("{} {} {}", with_key(syntax_.non_string.open), either(values),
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

    void add_values(std::vector<std::string>& values, const schema::Property* property, Types types,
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

    std::string rule(const schema::Property* property, Types types, const Notation& notation) {
        if (property) return builder_.rule_for(schema_, property->name, types, notation);
        return builder_.rule_for(schema::Schema("{}"), types, notation);
    }

    schema::Builder& builder_;
    const ArgumentSyntax& syntax_;
    Spelling spelling_;
    schema::Schema schema_;
};

}  // namespace

std::string add_argument_rules(schema::Builder& builder, const ArgumentSyntax& syntax, const Tool& tool,
                               Spelling spelling) {
    return ArgumentRules(builder, syntax, tool, spelling).run();
}

}  // namespace reprise::calls
