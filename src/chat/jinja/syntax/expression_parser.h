#pragma once

#include <cstddef>
#include <initializer_list>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "chat/jinja/syntax/ast.h"
#include "chat/jinja/syntax/cursor.h"

namespace reprise::jinja {

/// Reads expressions from a cursor into a program. Both must outlive it.
class ExpressionParser {
public:
    ExpressionParser(Cursor& in, Program& program);

    Node expression();
    /// An expression that stops at `if`, for statements that use that keyword themselves.
    Node unconditional();
    /// An expression, or a tuple of them without brackets.
    Node tuple(Node (ExpressionParser::*item)() = &ExpressionParser::expression);
    /// What follows a `|`.
    syntax::Application filter();

    Node add(uint32_t line, Expression::Form form);
    Symbol intern(const std::string& name);
    /// How often the variable has been read so far.
    [[nodiscard]] size_t uses(Symbol symbol) const { return uses_[symbol]; }

private:
    /// Operands with any of these words between them.
    template <class Link>
    Node chain(Node (ExpressionParser::*operand)(),
               std::initializer_list<std::pair<std::string_view, Link>> links);
    bool accept_words(std::string_view words);

    // From the loosest binding to the tightest.
    Node conjunction();
    Node negation();
    Node comparison();
    Node sum();
    Node concatenation();
    Node product();
    Node power();
    Node filtered();
    Node signed_operand();
    Node postfixed();
    Node primary();

    Node named();
    Node number();
    Node bracketed();
    Node subscript(Node object);
    Node test(Node subject);
    std::string dotted_name();
    std::vector<syntax::Argument> arguments();
    /// Calls `read` for each item before `closer`, and then consumes `closer`.
    void separated(std::string_view closer, auto read);

    Cursor& in_;
    Program& program_;
    std::unordered_map<std::string, Symbol> symbols_;
    std::vector<size_t> uses_;
};

}  // namespace reprise::jinja
