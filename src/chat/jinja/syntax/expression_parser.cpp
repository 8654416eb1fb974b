#include "chat/jinja/syntax/expression_parser.h"

#include <algorithm>

#include "chat/jinja/builtins/builtins.h"
#include "chat/jinja/errors.h"
#include "chat/jinja/strings.h"

namespace reprise::jinja {

using Type = Lexeme::Type;

ExpressionParser::ExpressionParser(Cursor& in, Program& program) : in_(in), program_(program) {
    for (const char* name : {"loop", "caller", "varargs", "kwargs"}) intern(name);
}

Node ExpressionParser::add(uint32_t line, Expression::Form form) {
    return &program_.expressions.emplace_back(line, std::move(form));
}

Symbol ExpressionParser::intern(const std::string& name) {
    const auto [entry, is_new] = symbols_.try_emplace(name, symbols_.size());
    if (is_new) {
        program_.names.emplace_back(name);
        uses_.push_back(0);
    }
    return entry->second;
}

void ExpressionParser::separated(std::string_view closer, auto read) {
    while (!in_.accept(closer)) {
        read();
        if (!in_.is_at(closer)) in_.expect(",");
    }
}

bool ExpressionParser::accept_words(std::string_view words) {
    const size_t gap = words.find(' ');
    if (gap == std::string_view::npos) return in_.accept(words);
    return in_.is_at(words.substr(gap + 1), 1) && in_.accept(words.substr(0, gap)) &&
           in_.accept(words.substr(gap + 1));
}

template <class Link>
Node ExpressionParser::chain(Node (ExpressionParser::*operand)(),
                             std::initializer_list<std::pair<std::string_view, Link>> links) {
    syntax::Chain<Link> result{.first = (this->*operand)()};
    while (true) {
        const auto* link =
            std::ranges::find_if(links, [&](const auto& choice) { return accept_words(choice.first); });
        if (link == links.end()) break;
        result.rest.emplace_back(link->second, (this->*operand)());
    }
    const Node first = result.first;
    return result.rest.empty() ? first : add(first->line, std::move(result));
}

Node ExpressionParser::tuple(Node (ExpressionParser::*item)()) {
    const Node first = (this->*item)();
    if (!in_.is_at(",")) return first;
    syntax::Sequence sequence{Flavor::tuple, {first}};
    while (in_.accept(",") && !in_.is_at(")") && !in_.is_at("]") && !in_.is_at("}}") && !in_.is_at("%}")) {
        sequence.items.push_back((this->*item)());
    }
    return add(first->line, std::move(sequence));
}

Node ExpressionParser::expression() {
    const Cursor::Level level(in_);
    Node node = unconditional();
    while (in_.accept("if")) {
        const Node condition = unconditional();
        node = add(node->line,
                   syntax::Conditional{condition, node, in_.accept("else") ? expression() : nullptr});
    }
    return node;
}

Node ExpressionParser::unconditional() {
    return chain<syntax::Junction>(&ExpressionParser::conjunction, {{"or", syntax::Junction::either}});
}

Node ExpressionParser::conjunction() {
    return chain<syntax::Junction>(&ExpressionParser::negation, {{"and", syntax::Junction::both}});
}

Node ExpressionParser::negation() {
    if (!in_.is_at("not")) return comparison();
    const Cursor::Level level(in_);
    const uint32_t line = in_.take().line;
    return add(line, syntax::Not{negation()});
}

Node ExpressionParser::comparison() {
    using enum Relation;
    return chain<Relation>(&ExpressionParser::sum, {{"==", equal},
                                                    {"!=", unequal},
                                                    {"<", less},
                                                    {"<=", less_equal},
                                                    {">", greater},
                                                    {">=", greater_equal},
                                                    {"in", in},
                                                    {"not in", not_in}});
}

Node ExpressionParser::sum() {
    return chain<Operator>(&ExpressionParser::concatenation,
                           {{"+", Operator::add}, {"-", Operator::subtract}});
}

Node ExpressionParser::concatenation() {
    return chain<Operator>(&ExpressionParser::product, {{"~", Operator::concatenate}});
}

Node ExpressionParser::product() {
    return chain<Operator>(&ExpressionParser::power, {{"*", Operator::multiply},
                                                      {"/", Operator::divide},
                                                      {"//", Operator::floor_divide},
                                                      {"%", Operator::modulo}});
}

// Unlike Python's, Jinja's power groups from the left, and binds less tightly than a sign.
Node ExpressionParser::power() {
    return chain<Operator>(&ExpressionParser::filtered, {{"**", Operator::power}});
}

Node ExpressionParser::filtered() {
    Node node = signed_operand();
    while (true) {
        const uint32_t line = in_.line();
        if (in_.accept("|")) {
            node = add(line, syntax::Applied{node, filter()});
        } else if (in_.accept("is")) {
            node = test(node);
        } else if (in_.accept("(")) {
            node = add(line, syntax::Call{node, arguments()});
        } else {
            return node;
        }
    }
}

Node ExpressionParser::signed_operand() {
    if (!in_.is_at("-") && !in_.is_at("+")) return postfixed();
    const Cursor::Level level(in_);
    const Lexeme& sign = in_.take();
    return add(sign.line, syntax::Signed{sign.text == "-", signed_operand()});
}

Node ExpressionParser::postfixed() {
    Node node = primary();
    while (true) {
        const uint32_t line = in_.line();
        if (in_.accept(".")) {
            node = in_.is_at(Type::integer) ? add(line, syntax::Item{node, number()})
                                            : add(line, syntax::Attribute{node, in_.expect_name()});
        } else if (in_.accept("[")) {
            node = subscript(node);
        } else if (in_.accept("(")) {
            node = add(line, syntax::Call{node, arguments()});
        } else {
            return node;
        }
    }
}

Node ExpressionParser::primary() {
    if (in_.is_at(Type::name)) return named();
    if (in_.is_at(Type::integer) || in_.is_at(Type::floating)) return number();
    if (!in_.is_at(Type::string)) return bracketed();
    const uint32_t line = in_.line();
    std::string joined;
    while (in_.is_at(Type::string)) joined += in_.take().text;
    return add(line, syntax::Literal{std::move(joined)});
}

Node ExpressionParser::named() {
    const auto& [type, line, name] = in_.take();
    if (name == "true" || name == "True") return add(line, syntax::Literal{true});
    if (name == "false" || name == "False") return add(line, syntax::Literal{false});
    if (name == "none" || name == "None") return add(line, syntax::Literal{nullptr});
    const Symbol symbol = intern(name);
    ++uses_[symbol];
    return add(line, syntax::Variable{symbol});
}

Node ExpressionParser::number() {
    const auto& [type, line, digits] = in_.take();
    if (type == Type::floating) return add(line, syntax::Literal{parse_float(digits).value_or(0)});
    const std::optional<int64_t> integer = parse_integer(digits, 0);
    if (!integer) fail_at(line, "'" + digits + "' is not an integer of 64 bits");
    return add(line, syntax::Literal{*integer});
}

Node ExpressionParser::bracketed() {
    const uint32_t line = in_.line();
    if (in_.accept("[")) {
        syntax::Sequence list{.flavor = Flavor::list};
        separated("]", [&] { list.items.push_back(expression()); });
        return add(line, std::move(list));
    }
    if (in_.accept("{")) {
        syntax::Mapping mapping;
        separated("}", [&] {
            const Node key = expression();
            in_.expect(":");
            mapping.entries.emplace_back(key, expression());
        });
        return add(line, std::move(mapping));
    }
    if (!in_.accept("(")) in_.fail_expecting("an expression");
    const Node inner = in_.is_at(")") ? add(line, syntax::Sequence{.flavor = Flavor::tuple}) : tuple();
    in_.expect(")");
    return inner;
}

Node ExpressionParser::subscript(Node object) {
    const uint32_t line = in_.line();
    const Node key = in_.is_at(":") ? nullptr : tuple();
    if (in_.accept("]")) return add(line, syntax::Item{object, key});
    const auto bound = [&] {
        return in_.accept(":") && !in_.is_at(":") && !in_.is_at("]") ? expression() : nullptr;
    };
    const syntax::Slice slice{.object = object, .start = key, .stop = bound(), .step = bound()};
    in_.expect("]");
    return add(line, slice);
}

std::string ExpressionParser::dotted_name() {
    std::string name = in_.expect_name();
    while (in_.accept(".")) name += "." + in_.expect_name();
    return name;
}

syntax::Application ExpressionParser::filter() {
    const std::string name = dotted_name();
    syntax::Application application{.description = "filter '" + name + "'", .function = find_filter(name)};
    if (in_.accept("(")) application.arguments = arguments();
    return application;
}

Node ExpressionParser::test(Node subject) {
    const uint32_t line = in_.line();
    const bool is_negated = in_.accept("not");
    const std::string name = dotted_name();
    syntax::Application application{.description = "test '" + name + "'", .function = find_test(name)};
    // One argument needs no brackets, as in `is divisibleby 3`.
    const bool is_at_operand = in_.is_at(Type::sign)
                                   ? in_.is_at("[") || in_.is_at("{")
                                   : !in_.is_at("else") && !in_.is_at("or") && !in_.is_at("and");
    if (in_.accept("(")) {
        application.arguments = arguments();
    } else if (is_at_operand) {
        application.arguments.push_back({syntax::Argument::Form::positional, {}, postfixed()});
    }
    const Node node = add(line, syntax::Applied{subject, std::move(application)});
    return is_negated ? add(line, syntax::Not{node}) : node;
}

std::vector<syntax::Argument> ExpressionParser::arguments() {
    using Form = syntax::Argument::Form;
    std::vector<syntax::Argument> list;
    separated(")", [&] {
        syntax::Argument argument{.form = Form::positional};
        if (in_.accept("*")) {
            argument.form = Form::spread;
        } else if (in_.accept("**")) {
            argument.form = Form::spread_keywords;
        } else if (in_.is_at("=", 1)) {
            argument = {.form = Form::keyword, .name = in_.expect_name()};
            in_.take();
        } else if (!list.empty() && list.back().form != Form::positional) {
            in_.fail_expecting("an argument with a name");
        }
        argument.value = expression();
        list.push_back(std::move(argument));
    });
    return list;
}

}  // namespace reprise::jinja
