#include "chat/jinja/syntax/parser.h"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <string>
#include <utility>

#include "chat/jinja/errors.h"
#include "chat/jinja/syntax/cursor.h"
#include "chat/jinja/syntax/expression_parser.h"
#include "chat/jinja/syntax/lexer.h"

namespace reprise::jinja {
namespace {

using Type = Lexeme::Type;

// Each function for a statement starts after its keyword, and stops before its last `%}`.
class Parser {
public:
    Parser(std::string_view source, Program& program) : in_(scan(source)), expressions_(in_, program) {}

    /// Statements up to a tag with one of these keywords, which is next afterwards; or else to the end.
    Body statements(std::initializer_list<std::string_view> ends = {}) {
        const Cursor::Level level(in_);
        Body body;
        while (!in_.is_at(Type::end)) {
            const uint32_t line = in_.line();
            if (in_.is_at(Type::data)) {
                body.emplace_back(line,
                                  syntax::Print{expressions_.add(line, syntax::Literal{in_.take().text})});
            } else if (in_.accept("{{")) {
                body.emplace_back(line, syntax::Print{expressions_.tuple()});
                in_.expect("}}");
            } else {
                in_.expect("{%");
                if (std::ranges::any_of(ends, [&](std::string_view end) { return in_.is_at(end); }))
                    return body;
                body.emplace_back(line, statement());
                in_.expect("%}");
            }
        }
        if (ends.size() > 0) in_.fail_expecting("'" + std::string(*ends.begin()) + "'");
        return body;
    }

private:
    Statement::Form statement() {
        if (in_.accept("if")) return if_statement();
        if (in_.accept("for")) return for_statement();
        if (in_.accept("set")) return set_statement();
        if (in_.accept("macro")) return macro_statement();
        if (in_.accept("call")) return call_statement();
        if (in_.accept("filter")) return capture({.filters = {expressions_.filter()}}, "endfilter");
        if (in_.accept("with")) return with_statement();
        if (in_.accept("generation")) return syntax::With{.body = block("endgeneration")};
        if (in_.accept("block")) return block_statement();
        if (in_.accept("print")) return syntax::Print{expressions_.expression()};
        if (in_.accept("do")) return syntax::Do{expressions_.tuple()};
        if (in_.accept("break")) return jump(Flow::out_of_loop);
        if (in_.accept("continue")) return jump(Flow::next_item);
        const uint32_t line = in_.line();
        fail_at(line, "the tag '" + in_.expect_name() + "' is unknown or out of place");
    }

    // The end of an opening tag, and the statements after it.
    Body branch(std::initializer_list<std::string_view> ends) {
        in_.accept(":");
        in_.expect("%}");
        return statements(ends);
    }

    Body block(std::string_view end) {
        Body body = branch({end});
        in_.take();
        return body;
    }

    // An optional `else` with its statements, and then `end`.
    Body otherwise(std::string_view end) {
        if (in_.accept("else")) return block(end);
        in_.expect(end);
        return {};
    }

    syntax::If if_statement() {
        syntax::If node;
        do {
            const Node condition = expressions_.tuple(&ExpressionParser::unconditional);
            node.branches.emplace_back(condition, branch({"endif", "elif", "else"}));
        } while (in_.accept("elif"));
        node.otherwise = otherwise("endif");
        return node;
    }

    syntax::For for_statement() {
        syntax::For node{.target = targets()};
        in_.expect("in");
        node.items = expressions_.tuple(&ExpressionParser::unconditional);
        if (in_.accept("if")) node.filter = expressions_.expression();
        node.is_recursive = in_.accept("recursive");
        const bool was_in_loop = std::exchange(is_in_loop_, true);
        node.body = branch({"endfor", "else"});
        is_in_loop_ = was_in_loop && !node.is_recursive;
        node.otherwise = otherwise("endfor");
        is_in_loop_ = was_in_loop;
        return node;
    }

    [[nodiscard]] syntax::Jump jump(Flow flow) const {
        if (!is_in_loop_) fail_at(in_.line(), "'break' and 'continue' belong in a loop");
        return {flow};
    }

    Statement::Form set_statement() {
        syntax::Target target = targets();
        if (in_.accept("=")) return syntax::Set{std::move(target), expressions_.tuple()};
        return capture({.target = std::move(target)}, "endset");
    }

    syntax::Capture capture(syntax::Capture node, std::string_view end) {
        while (in_.accept("|")) node.filters.push_back(expressions_.filter());
        node.body = block(end);
        return node;
    }

    syntax::With with_statement() {
        syntax::With node;
        while (!in_.is_at("%}")) {
            if (!node.assignments.empty()) in_.expect(",");
            syntax::Target target = targets();
            in_.expect("=");
            node.assignments.emplace_back(std::move(target), expressions_.expression());
        }
        node.body = block("endwith");
        return node;
    }

    // With nothing to inherit from, a block is only a scope.
    syntax::With block_statement() {
        const std::string& name = in_.expect_name();
        in_.accept("scoped");
        syntax::With node{.body = block("endblock")};
        in_.accept(name);
        return node;
    }

    syntax::Macro macro_statement() {
        syntax::Macro node{.name = variable()};
        parameters(node);
        macro_body(node, "endmacro");
        return node;
    }

    syntax::CallBlock call_statement() {
        syntax::CallBlock node{};
        if (in_.is_at("(")) parameters(node.caller);
        const Node expression = expressions_.expression();
        const auto* call = std::get_if<syntax::Call>(&expression->form);
        if (!call) fail_at(expression->line, "'call' needs a call of a macro");
        node.call = *call;
        macro_body(node.caller, "endcall");
        return node;
    }

    void parameters(syntax::Macro& macro) {
        in_.expect("(");
        while (!in_.accept(")")) {
            if (!macro.parameters.empty()) in_.expect(",");
            const Symbol name = variable();
            macro.parameters.emplace_back(name, in_.accept("=") ? expressions_.expression() : nullptr);
        }
    }

    void macro_body(syntax::Macro& macro, std::string_view end) {
        const auto uses = [&](Symbol symbol) { return expressions_.uses(symbol); };
        const std::array before{uses(kLoop), uses(kCaller), uses(kVarargs), uses(kKwargs)};
        const bool was_in_loop = std::exchange(is_in_loop_, false);
        macro.body = block(end);
        is_in_loop_ = was_in_loop;
        const auto takes = [&](Symbol symbol) {
            return uses(symbol) > before.at(symbol) &&
                   !std::ranges::contains(macro.parameters, symbol, &std::pair<Symbol, Node>::first);
        };
        macro.takes_caller = takes(kCaller);
        macro.takes_varargs = takes(kVarargs);
        macro.takes_kwargs = takes(kKwargs);
    }

    Symbol variable() {
        for (const char* constant : {"true", "false", "none", "True", "False", "None"}) {
            if (in_.is_at(constant)) in_.fail_expecting("a variable");
        }
        return expressions_.intern(in_.expect_name());
    }

    syntax::Target target() {
        if (in_.accept("(")) {
            const Cursor::Level level(in_);
            syntax::Target inner = targets();
            in_.expect(")");
            return inner;
        }
        syntax::Target single{.symbol = variable()};
        if (in_.accept(".")) single.attribute = in_.expect_name();
        return single;
    }

    syntax::Target targets() {
        syntax::Target first = target();
        if (!in_.is_at(",")) return first;
        syntax::Target tuple{.is_tuple = true};
        tuple.parts.push_back(std::move(first));
        while (in_.accept(",") && !in_.is_at(")") && !in_.is_at("in")) tuple.parts.push_back(target());
        return tuple;
    }

    Cursor in_;
    ExpressionParser expressions_;
    bool is_in_loop_ = false;
};

}  // namespace

std::unique_ptr<Program> parse(std::string_view source) {
    auto program = std::make_unique<Program>();
    program->body = Parser(source, *program).statements();
    return program;
}

}  // namespace reprise::jinja
