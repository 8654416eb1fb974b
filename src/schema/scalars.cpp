#include "schema/scalars.h"

#include <algorithm>
#include <utility>

namespace reprise::schema {
namespace {

/// Automata can be relaxed and structure cannot, so they leave part of the largest grammar to it.
constexpr size_t kRoom = 768UZ << 10U;

}  // namespace

Symbol Scalars::rest_of_string(const Limits& limits) {
    if (limits.patterns.empty() && limits.formats.empty()) return syntax_.rest_of_string(limits.length);
    const std::tuple key(limits.patterns, limits.formats, limits.length);
    if (const auto known = strings_.find(key); known != strings_.end()) return known->second;
    const Automaton content = strings(limits);
    if (content.empty() && !is_certain(limits)) return strings_[key] = syntax_.rest_of_string(limits.length);
    // Length alone needs no automaton, and so is kept even where all else had to go.
    const bool is_free = content.complement().empty();
    return strings_[key] = is_free ? syntax_.rest_of_string(limits.length) : syntax_.rest_of_string(content);
}

/// Whether an empty automaton proves that no string fits. A format's pattern leaves out its rare forms.
bool Scalars::is_certain(const Limits& limits) {
    return (limits.formats.empty() || limits.patterns.empty()) &&
           std::ranges::all_of(limits.patterns,
                               [&](auto source) { return resolver_.pattern(source).is_exact; });
}

Automaton Scalars::strings(const Limits& limits) {
    Budget& budget = resolver_.spare();
    Automaton content = Automaton::anything();
    const auto narrow = [&](const Automaton& other) {
        std::optional<Automaton> both = content.intersect(other, budget);
        if (!both || !fits(*both)) return false;
        content = *std::move(both);
        return true;
    };
    for (const Sources* sources : {&limits.patterns, &limits.formats}) {
        for (const std::string_view source : *sources) narrow(resolver_.pattern(source).texts);
    }
    if (limits.length == Count()) return content;
    for (const Count length : {limits.length, Count{.min = limits.length.min}}) {
        const std::optional<Automaton> texts = Automaton::of_length(length, budget);
        if ((texts && narrow(*texts)) || content.complement().empty()) break;
    }
    return content;
}

Symbol Scalars::number(const NumberRange& range, bool whole) {
    if (range == NumberRange()) return syntax_.any_number(whole);
    if (const auto known = numbers_.find({range, whole}); known != numbers_.end()) return known->second;
    if (!has_room() || !resolver_.spare().spend(256)) return syntax_.any_number(whole);
    const std::optional<Automaton> positive = numerals(range, /*negative=*/false, whole, resolver_.spare());
    const std::optional<Automaton> negative = numerals(range, /*negative=*/true, whole, resolver_.spare());
    if (!positive || !negative || !fits(*positive) || !fits(*negative))
        return number(range.divisors.empty() ? NumberRange() : NumberRange{range.min, range.max}, whole);
    return numbers_[{range, whole}] =
               grammar_.add({{syntax_.verbatim(*positive)}, {'-', syntax_.verbatim(*negative)}});
}

bool Scalars::has_room() const {
    return grammar_.size() < kRoom;
}

bool Scalars::fits(const Automaton& automaton) const {
    size_t bytes = grammar_.size();
    for (const Automaton::State& state : automaton.states()) bytes += 16 + 8 * state.edges.size();
    return bytes <= kRoom;
}

}  // namespace reprise::schema
