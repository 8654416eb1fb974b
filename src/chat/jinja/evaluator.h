#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "chat/jinja/arguments.h"
#include "chat/jinja/scopes.h"
#include "chat/jinja/syntax/ast.h"

namespace reprise::jinja {

/// Evaluates expressions.
class Evaluator {
public:
    /// Keeps `line` set to the template line being evaluated, for error messages. Both arguments must outlive
    /// it.
    Evaluator(const Scopes& scopes, uint32_t& line) : scopes_(scopes), line_(line) {}

    Value evaluate(Node node);
    Arguments evaluate(std::span<const syntax::Argument> arguments);
    Value apply(const syntax::Application& application, const Value& subject);

    /// An expression such as `a + b ~ c`, with its operands evaluated and its operators still to be applied.
    struct Pending {
        Value first;
        std::vector<std::pair<Operator, Value>> rest;

        Value finish() &&;
    };

    /// Evaluates all but the outermost operators. An assignment can drop the old value before it applies
    /// those, which lets `text = text + more` extend the text in place.
    Pending begin(Node node);

private:
    static Value value_of(const syntax::Literal& node) { return node.value; }
    Value value_of(const syntax::Variable& node) { return scopes_.get(node.symbol); }
    Value value_of(const syntax::Sequence& node);
    Value value_of(const syntax::Mapping& node);
    Value value_of(const syntax::Attribute& node);
    Value value_of(const syntax::Item& node);
    Value value_of(const syntax::Slice& node);
    Value value_of(const syntax::Call& node);
    Value value_of(const syntax::Applied& node);
    Value value_of(const syntax::Not& node);
    Value value_of(const syntax::Signed& node);
    Value value_of(const syntax::Chain<Operator>& node);
    Value value_of(const syntax::Chain<Relation>& node);
    Value value_of(const syntax::Chain<syntax::Junction>& node);
    Value value_of(const syntax::Conditional& node);

    /// The branch that the condition picks; null for a missing `else`.
    Node choose(const syntax::Conditional& node);

    const Scopes& scopes_;
    uint32_t& line_;
};

}  // namespace reprise::jinja
