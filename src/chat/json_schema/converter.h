#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "chat/json_schema/any_order.h"
#include "chat/json_schema/grammar.h"
#include "chat/json_schema/json_syntax.h"
#include "chat/json_schema/overlap.h"
#include "chat/json_schema/resolver.h"
#include "chat/json_schema/scalars.h"

namespace reprise::json_schema {

/// Whether to generate properties that the shape does not list. JSON Schema allows them by default, but an
/// author who lists properties expects only those.
bool invites_others(const Shape& shape);

/// Converts schemas to grammar rules. A rule that cannot match gives its reason through `RuleSet::why_not`. A
/// keyword that a rule does not enforce is reported to `Resolver::relax`, but one that it enforces more
/// narrowly than necessary is not.
class Converter {
public:
    /// The three arguments, and the schemas' documents, must outlive this.
    Converter(RuleSet& grammar, JsonSyntax& syntax, Resolver& resolver)
        : grammar_(grammar), syntax_(syntax), resolver_(resolver), scalars_(grammar, syntax, resolver) {}

    /// The rule for the values of `types` that satisfy all of `schemas`.
    Symbol convert(const Nodes& schemas, Types types);

private:
    using Key = std::pair<std::vector<Nodes>, Types>;

    Symbol value(const Nodes& schemas, Types types = Types::all());
    Symbol any_shape(const Key& key);
    void add_forms(const Shape& shape, Types types, Alternatives& forms);
    void relax_overlap(const Shape& shape);
    Sequence string(const Shape& shape);
    Sequence number(const Shape& shape, bool whole);
    Symbol nothing(const Shape& shape, std::string_view why);

    // In arrays.cpp.
    Sequence array(const Shape& shape);
    Symbol items_in_order(const Shape& shape, size_t tuple);
    Symbol repeat_items(const Shape& shape, Symbol item, Count count);
    std::optional<Alternatives> few_constants(const Nodes& schemas);
    Symbol distinct_items(const Shape& shape, const Alternatives& constants);

    // In objects.cpp. The text of a member starts after its opening quote.
    Sequence object(const Shape& shape);
    Count countable_members(const Shape& shape, const std::vector<Member>& members, Symbol other);
    std::vector<Member> shorten_runs(std::vector<Member> members);
    Sequence members_in_order(const std::vector<Member>& members, Symbol other, Count count,
                              Symbol impossible);
    Sequence members_in_any_order(const std::vector<Member>& members, Symbol other, bool may_be_empty);
    Symbol other_member(const Shape& shape, const std::vector<std::u32string>& taken, bool is_open);
    std::vector<Automaton> allowed_names(const Shape& shape);

    RuleSet& grammar_;
    JsonSyntax& syntax_;
    Resolver& resolver_;
    Scalars scalars_;
    Overlap overlap_;
    std::map<Key, RuleSet::Slot> values_;
    std::deque<std::pair<const Key*, Symbol>> postponed_;
    size_t depth_ = 0;
};

}  // namespace reprise::json_schema
