#pragma once

#include <span>

#include "chat/json_schema/grammar.h"

namespace reprise::json_schema {

/// A key and its value.
struct Member {
    Sequence text;
    bool is_required = false;
};

/// Matches one or more of `members` in any order, with each required one exactly once. `other` matches any
/// further member, and may match nothing.
///
/// That takes a rule for each set of members that may have been written, so the size has bounds. Only the
/// first few optional members are kept from repeating. With over 12 required members, or fewer once the
/// grammar has many such rules, only those orders are matched in which the written ones form a few runs of
/// the list. At worst, the required members keep their order, and the optional ones come anywhere among them.
Symbol in_any_order(RuleSet& grammar, std::span<const Member> members, Symbol other,
                    const Sequence& separator);

}  // namespace reprise::json_schema
