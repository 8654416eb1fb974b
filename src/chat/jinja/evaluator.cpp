#include "chat/jinja/evaluator.h"

#include <optional>
#include <variant>

#include "chat/jinja/access.h"
#include "chat/jinja/budget.h"
#include "chat/jinja/builtins/builtins.h"
#include "chat/jinja/builtins/natives.h"
#include "chat/jinja/errors.h"

namespace reprise::jinja {
namespace {

void add_keyword(Arguments& arguments, const Value& name, Value value) {
    if (!name.is(Kind::string)) fail_type("the name of an argument cannot be", name);
    if (arguments.keywords.find(name)) fail("the argument '" + name.text().bytes() + "' is given twice");
    arguments.keywords.set(name, std::move(value));
}

}  // namespace

Value Evaluator::evaluate(Node node) {
    if (!node) return {};
    const uint32_t outer_line = std::exchange(line_, node->line);
    const budget::Level level;
    Value value = std::visit([this](const auto& form) { return this->value_of(form); }, node->form);
    line_ = outer_line;  // A failure leaves the line where it happened.
    return value;
}

Arguments Evaluator::evaluate(std::span<const syntax::Argument> arguments) {
    using Form = syntax::Argument::Form;
    Arguments result;
    for (const syntax::Argument& argument : arguments) {
        Value value = evaluate(argument.value);
        switch (argument.form) {
            case Form::positional:
                result.positional.push_back(std::move(value));
                break;
            case Form::keyword:
                add_keyword(result, argument.name, std::move(value));
                break;
            case Form::spread:
                for (Value& item : items_of(value)) result.positional.push_back(std::move(item));
                break;
            case Form::spread_keywords:
                if (!value.is(Kind::dict)) fail_type("** needs a dict, not", value);
                for (const auto& [name, item] : value.dict()) add_keyword(result, name, item);
                break;
        }
    }
    return result;
}

Value Evaluator::apply(const syntax::Application& application, const Value& subject) {
    if (!application.function) fail("there is no " + application.description);
    return application.function(subject, evaluate(application.arguments));
}

Evaluator::Pending Evaluator::begin(Node node) {
    if (!node) return {};
    const budget::Level level;
    if (const auto* conditional = std::get_if<syntax::Conditional>(&node->form))
        return begin(choose(*conditional));
    const auto* chain = std::get_if<syntax::Chain<Operator>>(&node->form);
    if (!chain) return {.first = evaluate(node)};
    Pending pending = begin(chain->first);
    for (const auto& [op, operand] : chain->rest) pending.rest.emplace_back(op, evaluate(operand));
    return pending;
}

Value Evaluator::Pending::finish() && {
    for (const auto& [op, operand] : rest) first = calculate(std::move(first), op, operand);
    return std::move(first);
}

Value Evaluator::value_of(const syntax::Sequence& node) {
    List items;
    items.reserve(node.items.size());
    for (const Node item : node.items) items.push_back(evaluate(item));
    return make_sequence(std::move(items), node.flavor);
}

Value Evaluator::value_of(const syntax::Mapping& node) {
    Dict dict;
    for (const auto& entry : node.entries) {
        Value key = evaluate(entry.first);
        dict.set(std::move(key), evaluate(entry.second));
    }
    return dict;
}

Value Evaluator::value_of(const syntax::Attribute& node) {
    return get_attribute(evaluate(node.object), node.name);
}

Value Evaluator::value_of(const syntax::Item& node) {
    const Value object = evaluate(node.object);
    return get_item(object, evaluate(node.key));
}

Value Evaluator::value_of(const syntax::Slice& node) {
    const auto bound = [&](Node part) -> std::optional<int64_t> {
        const Value index = part ? evaluate(part) : Value(nullptr);
        if (index.is(Kind::none)) return std::nullopt;
        if (!index.is_integral()) fail_type("cannot slice at", index);
        return index.integer();
    };
    const Value object = evaluate(node.object);
    return get_slice(object, {bound(node.start), bound(node.stop), bound(node.step).value_or(1)});
}

Value Evaluator::value_of(const syntax::Call& node) {
    Value callee;
    if (const auto* attribute = std::get_if<syntax::Attribute>(&node.callee->form)) {
        const Value self = evaluate(attribute->object);
        const std::string& name = attribute->name.text().bytes();
        Function method = find_method(self, name);
        if (!method) method = find_mutator(self, name);
        if (method) return method(self, evaluate(node.arguments));
        callee = get_attribute(self, attribute->name);
    } else {
        callee = evaluate(node.callee);
    }
    return call(callee, evaluate(node.arguments));
}

Value Evaluator::value_of(const syntax::Applied& node) {
    return apply(node.application, evaluate(node.subject));
}

Value Evaluator::value_of(const syntax::Not& node) {
    return !is_true(evaluate(node.operand));
}

Value Evaluator::value_of(const syntax::Signed& node) {
    const Value number = evaluate(node.operand);
    if (!number.is_number()) fail_type("cannot give a sign to", number);
    return calculate(number, Operator::multiply, node.is_negative ? -1 : 1);
}

Value Evaluator::value_of(const syntax::Chain<Operator>& node) {
    Value result = evaluate(node.first);
    for (const auto& [op, operand] : node.rest) {
        const Value right = evaluate(operand);
        line_ = operand->line;
        result = calculate(std::move(result), op, right);
    }
    return result;
}

Value Evaluator::value_of(const syntax::Chain<Relation>& node) {
    Value left = evaluate(node.first);
    for (const auto& [relation, operand] : node.rest) {
        Value right = evaluate(operand);
        if (!holds(left, relation, right)) return false;
        left = std::move(right);
    }
    return true;
}

Value Evaluator::value_of(const syntax::Chain<syntax::Junction>& node) {
    Value result = evaluate(node.first);
    for (const auto& [junction, operand] : node.rest) {
        if (is_true(result) == (junction == syntax::Junction::either)) break;
        result = evaluate(operand);
    }
    return result;
}

Value Evaluator::value_of(const syntax::Conditional& node) {
    return evaluate(choose(node));
}

Node Evaluator::choose(const syntax::Conditional& node) {
    return is_true(evaluate(node.condition)) ? node.if_true : node.if_false;
}

}  // namespace reprise::jinja
