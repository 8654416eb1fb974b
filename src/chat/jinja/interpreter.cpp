#include <algorithm>

#include <memory>
#include <string>
#include <utility>
#include <variant>

#include "base/utf8.h"
#include "chat/jinja/access.h"
#include "chat/jinja/budget.h"
#include "chat/jinja/builtins/builtins.h"
#include "chat/jinja/builtins/natives.h"
#include "chat/jinja/errors.h"
#include "chat/jinja/evaluator.h"
#include "chat/jinja/printing.h"
#include "chat/jinja/scopes.h"
#include "chat/jinja/syntax/ast.h"
#include "chat/jinja/syntax/parser.h"
#include "chat/jinja/template.h"
#include "chat/jinja/text.h"
#include "chat/jinja/value.h"

namespace reprise::jinja {
namespace {

List top_level(const Program& program, const Dict& variables, const RenderOptions& options) {
    List values;
    values.reserve(program.names.size());
    for (const Value& name : program.names) {
        const Value* given = variables.find(name);
        values.push_back(given && !given->is(Kind::undefined) ? *given : find_global(name, options));
    }
    return values;
}

// Runs statements. Each appends its output to `out`.
class Interpreter {
public:
    Interpreter(const Program& program, List top_level, uint32_t& line)
        : program_(program), scopes_(std::move(top_level)), evaluator_(scopes_, line), line_(line) {}

    Flow run(const Body& body, Text& out) {
        const budget::Level level;
        for (const Statement& statement : body) {
            line_ = statement.line;
            budget::spend();
            const Flow flow =
                std::visit([&](const auto& form) { return this->run(form, out); }, statement.form);
            if (flow != Flow::continuation) return flow;
        }
        return Flow::continuation;
    }

private:
    Flow run(const syntax::Print& node, Text& out) {
        print(out, evaluator_.evaluate(node.value));
        return Flow::continuation;
    }

    Flow run(const syntax::Do& node, Text& /*out*/) {
        evaluator_.evaluate(node.value);
        return Flow::continuation;
    }

    Flow run(const syntax::If& node, Text& out) {
        for (const auto& [condition, body] : node.branches) {
            if (is_true(evaluator_.evaluate(condition))) return run(body, out);
        }
        return run(node.otherwise, out);
    }

    Flow run(const syntax::For& node, Text& out) {
        return run_loop(node, evaluator_.evaluate(node.items), 0, out);
    }

    static Flow run(const syntax::Jump& node, Text& /*out*/) { return node.flow; }

    Flow run(const syntax::Set& node, Text& /*out*/) {
        Evaluator::Pending value = evaluator_.begin(node.value);
        if (!value.rest.empty() && !node.target.is_tuple) assign(node.target, {});
        assign(node.target, std::move(value).finish());
        return Flow::continuation;
    }

    Flow run(const syntax::Capture& node, Text& out) {
        const uint32_t line = line_;
        Text captured;
        if (const Flow flow = run_in_scope(node.body, captured); flow != Flow::continuation) return flow;
        line_ = line;
        Value value = std::move(captured);
        for (const syntax::Application& filter : node.filters) value = evaluator_.apply(filter, value);
        if (node.target) {
            assign(*node.target, std::move(value));
        } else {
            print(out, value);
        }
        return Flow::continuation;
    }

    Flow run(const syntax::With& node, Text& out) {
        List values;
        for (const syntax::Set& assignment : node.assignments)
            values.push_back(evaluator_.evaluate(assignment.value));
        const Scopes::Inner scope(scopes_);
        for (size_t index = 0; index < values.size(); ++index)
            assign(node.assignments[index].target, std::move(values[index]));
        return run(node.body, out);
    }

    Flow run(const syntax::Macro& node, Text& /*out*/) {
        scopes_.set(node.name, make_macro(node));
        return Flow::continuation;
    }

    Flow run(const syntax::CallBlock& node, Text& out) {
        const Value callee = evaluator_.evaluate(node.call.callee);
        Arguments arguments = evaluator_.evaluate(node.call.arguments);
        arguments.keywords.set(program_.names[kCaller], make_macro(node.caller));
        print(out, call(callee, arguments));
        return Flow::continuation;
    }

    Flow run_in_scope(const Body& body, Text& out) {
        if (body.empty()) return Flow::continuation;
        const Scopes::Inner scope(scopes_);
        return run(body, out);
    }

    void assign(const syntax::Target& target, Value value) {
        if (target.is_tuple) {
            List items = items_of(value);
            if (items.size() != target.parts.size()) {
                fail("cannot unpack " + std::to_string(items.size()) + " values into " +
                     std::to_string(target.parts.size()));
            }
            for (size_t index = 0; index < items.size(); ++index)
                assign(target.parts[index], std::move(items[index]));
        } else if (target.attribute.is(Kind::undefined)) {
            scopes_.set(target.symbol, std::move(value));
        } else if (auto* space = native_of<Namespace>(scopes_.get(target.symbol))) {
            space->set(target.attribute, std::move(value));
        } else {
            fail_type("only a namespace has attributes to set, not", scopes_.get(target.symbol));
        }
    }

    Flow run_loop(const syntax::For& node, const Value& items, size_t depth, Text& out) {
        const Value loop = make_native<Loop>(items, depth, filter_of(node), recursion_of(node, depth));
        return visit_items(node, loop, out) ? Flow::continuation : run_in_scope(node.otherwise, out);
    }

    // Whether the body ran to its end for any item, which is what Jinja's `else` asks.
    bool visit_items(const syntax::For& node, const Value& loop, Text& out) {
        auto& items = static_cast<Loop&>(*loop.object());
        const uint32_t line = line_;
        Scopes::Inner scope(scopes_);
        bool has_completed = false;
        while (std::optional<Value> item = items.next()) {
            scope.clear();
            scopes_.set(kLoop, loop);
            assign(node.target, std::move(*item));
            const Flow flow = run(node.body, out);
            line_ = line;
            if (flow == Flow::out_of_loop) break;
            has_completed = has_completed || flow == Flow::continuation;
        }
        items.finish();
        return has_completed;
    }

    Loop::Filter filter_of(const syntax::For& node) {
        if (!node.filter) return {};
        return [this, &node, outer = scopes_.keep_current()](const Value& item) {
            const Scopes::Inner scope(scopes_, outer);
            assign(node.target, item);
            return is_true(evaluator_.evaluate(node.filter));
        };
    }

    Loop::Recursion recursion_of(const syntax::For& node, size_t depth) {
        if (!node.is_recursive) return {};
        return [this, &node, depth, outer = scopes_.keep_current()](const Value& items) {
            const Scopes::Inner scope(scopes_, outer);
            Text out;
            run_loop(node, items, depth + 1, out);
            return Value(std::move(out));
        };
    }

    Value make_macro(const syntax::Macro& node) {
        return make_function([this, &node, outer = scopes_.keep_current()](const Arguments& arguments) {
            const uint32_t line = line_;
            const Scopes::Inner scope(scopes_, outer);
            bind(node, arguments);
            Text out;
            run(node.body, out);
            line_ = line;
            return Value(std::move(out));
        });
    }

    // Sets a macro's parameters in the current scope.
    void bind(const syntax::Macro& macro, const Arguments& arguments) {
        const List& positional = arguments.positional;
        Dict unused = arguments.keywords;
        const auto take = [&](Symbol symbol) {
            const Value& name = program_.names[symbol];
            const Value* given = unused.find(name);
            scopes_.set(symbol, given ? *given : make_undefined(name));
            unused.erase(name);
            return given != nullptr;
        };
        std::vector<std::pair<Symbol, Node>> defaults;
        budget::spend(macro.parameters.size());
        for (size_t index = 0; index < macro.parameters.size(); ++index) {
            const auto& [symbol, fallback] = macro.parameters[index];
            if (index < positional.size()) {
                scopes_.set(symbol, positional[index]);
            } else if (!take(symbol) && fallback) {
                defaults.emplace_back(symbol, fallback);
            }
        }
        if (macro.takes_caller) take(kCaller);
        const auto extra =
            positional.begin() + std::min(std::ssize(positional), std::ssize(macro.parameters));
        bind_extras(macro, {extra, positional.end()}, std::move(unused));
        for (const auto& [symbol, fallback] : defaults) scopes_.set(symbol, evaluator_.evaluate(fallback));
    }

    void bind_extras(const syntax::Macro& macro, List positional, Dict keywords) {
        const std::string& name = program_.names[macro.name].text().bytes();
        if (macro.takes_varargs) {
            scopes_.set(kVarargs, make_sequence(std::move(positional), Flavor::tuple));
        } else if (!positional.empty()) {
            fail("the macro '" + name + "' takes at most " + std::to_string(macro.parameters.size()) +
                 " arguments");
        }
        if (macro.takes_kwargs) {
            scopes_.set(kKwargs, std::move(keywords));
        } else if (!keywords.empty()) {
            fail("the macro '" + name + "' has no use for the argument '" +
                 keywords.begin()->first.text().bytes() + "'");
        }
    }

    const Program& program_;
    Scopes scopes_;
    Evaluator evaluator_;
    uint32_t& line_;
};

/// Runs one render. Throws Raised, or an Error that gives the line.
Text interpret(const Program& program, const Dict& variables, const RenderOptions& options) {
    const Heap heap;
    uint32_t line = 1;
    try {
        const budget::Limits limits(options);
        Text out;
        Interpreter(program, top_level(program, variables, options), line).run(program.body, out);
        return out;
    } catch (const Raised&) {
        throw;
    } catch (const Error& error) {
        fail_at(line, utf8::repair(error.what()));
    }
}

}  // namespace

Template::Template(std::string_view source) : program_(parse(source)) {}

Text Template::render(const Value& variables, const RenderOptions& options) const {
    if (!variables.is(Value::Kind::dict)) fail("the variables of a template must be a dict");
    return interpret(*program_, variables.dict(), options);
}

}  // namespace reprise::jinja
