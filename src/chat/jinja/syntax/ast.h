#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "chat/jinja/arguments.h"
#include "chat/jinja/arithmetic.h"
#include "chat/jinja/comparison.h"
#include "chat/jinja/objects.h"
#include "chat/jinja/value.h"

// A parsed template.
namespace reprise::jinja {

/// A variable's index in `Program::names`.
using Symbol = uint32_t;

// The variables that Jinja itself sets. Every program's names start with these.
constexpr Symbol kLoop = 0;
constexpr Symbol kCaller = 1;
constexpr Symbol kVarargs = 2;
constexpr Symbol kKwargs = 3;

struct Expression;
/// Null where an expression may be left out.
using Node = const Expression*;

namespace syntax {

struct Argument {
    enum class Form : uint8_t { positional, keyword, spread, spread_keywords };

    Form form;
    Value name;
    Node value;
};

/// A filter or test with its arguments. An unknown one has no function, and fails only if it is reached.
struct Application {
    std::string description;
    Function function;
    std::vector<Argument> arguments;
};

struct Literal {
    Value value;
};

struct Variable {
    Symbol symbol;
};

struct Sequence {
    Flavor flavor;
    std::vector<Node> items;
};

struct Mapping {
    std::vector<std::pair<Node, Node>> entries;
};

struct Attribute {
    Node object;
    Value name;
};

struct Item {
    Node object;
    Node key;
};

struct Slice {
    Node object;
    Node start;
    Node stop;
    Node step;
};

struct Call {
    Node callee;
    std::vector<Argument> arguments;
};

struct Applied {
    Node subject;
    Application application;
};

struct Not {
    Node operand;
};

struct Signed {
    bool is_negative;
    Node operand;
};

/// Operands of equal precedence, from left to right. They form a flat list, so that a long chain needs no
/// recursion.
template <class Link>
struct Chain {
    Node first;
    std::vector<std::pair<Link, Node>> rest;
};

enum class Junction : uint8_t { both, either };

struct Conditional {
    Node condition;
    Node if_true;
    Node if_false;
};

}  // namespace syntax

struct Expression {
    using Form = std::variant<syntax::Literal, syntax::Variable, syntax::Sequence, syntax::Mapping,
                              syntax::Attribute, syntax::Item, syntax::Slice, syntax::Call, syntax::Applied,
                              syntax::Not, syntax::Signed, syntax::Chain<Operator>, syntax::Chain<Relation>,
                              syntax::Chain<syntax::Junction>, syntax::Conditional>;

    uint32_t line;
    Form form;
};

struct Statement;
using Body = std::vector<Statement>;

/// How a statement ends.
enum class Flow : uint8_t { continuation, next_item, out_of_loop };

namespace syntax {

/// What is assigned to: a variable, an attribute of a namespace, or the parts of a tuple.
struct Target {
    Symbol symbol = 0;
    Value attribute;
    bool is_tuple = false;
    std::vector<Target> parts;
};

struct Print {
    Node value;
};

struct Do {
    Node value;
};

struct If {
    std::vector<std::pair<Node, Body>> branches;
    Body otherwise;
};

struct For {
    Target target;
    Node items = nullptr;
    Node filter = nullptr;
    bool is_recursive = false;
    Body body;
    Body otherwise;
};

struct Jump {
    Flow flow;
};

struct Set {
    Target target;
    Node value;
};

/// A body whose output is filtered, and then assigned (a block `set`) or printed (`filter`).
struct Capture {
    std::optional<Target> target;
    std::vector<Application> filters;
    Body body;
};

struct With {
    std::vector<Set> assignments;
    Body body;
};

struct Macro {
    Symbol name = kCaller;
    /// Each with its default.
    std::vector<std::pair<Symbol, Node>> parameters;
    Body body;
    // A macro accepts each of these only if it mentions it.
    bool takes_caller = false;
    bool takes_varargs = false;
    bool takes_kwargs = false;
};

struct CallBlock {
    Call call;
    Macro caller;
};

}  // namespace syntax

struct Statement {
    using Form = std::variant<syntax::Print, syntax::Do, syntax::If, syntax::For, syntax::Jump, syntax::Set,
                              syntax::Capture, syntax::With, syntax::Macro, syntax::CallBlock>;

    uint32_t line;
    Form form;
};

struct Program {
    /// Owns every Node, so that freeing a deep expression needs no recursion.
    std::deque<Expression> expressions;
    List names;
    Body body;
};

}  // namespace reprise::jinja
