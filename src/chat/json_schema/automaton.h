#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "chat/json_schema/ranges.h"

namespace reprise::json_schema {

/// Bounds work that a schema can make exponential. It counts steps, so the outcome is the same on any
/// machine.
class Budget {
public:
    explicit Budget(size_t steps) : left_(steps) {}

    /// Returns whether anything is left.
    bool spend(size_t steps) {
        left_ -= std::min(steps, left_);
        return left_ > 0;
    }

    /// Calls `work` with a budget of at most `steps`, and deducts what it used.
    template <class Work>
    auto lend(size_t steps, Work work) {
        Budget part(std::min(steps, left_));
        left_ -= part.left_;
        auto result = work(part);
        left_ += part.left_;
        return result;
    }

private:
    size_t left_;
};

/// A deterministic finite automaton over code points. Patterns, formats, lengths and ranges are all compiled
/// to one, because automata can be intersected, and because a grammar made from one is never ambiguous.
///
/// A function that returns an optional returns nothing if it needs too many states, or runs out of budget.
class Automaton {
public:
    static constexpr size_t kMaxStates = 2500;

    struct Edge {
        CharRange on;
        size_t to = 0;

        auto operator<=>(const Edge&) const = default;
    };
    struct State {
        std::vector<Edge> edges;  ///< Sorted by range. An accepting state is reachable through each.
        bool accepts = false;

        /// `on` must follow the ranges of the edges so far.
        void add_edge(CharRange on, size_t to);
        auto operator<=>(const State&) const = default;
    };

    /// Builds an automaton with one state for each key that is reachable from `start`. `visit(key, go)` calls
    /// `go(range, key)` for each of the key's edges, in order, and returns whether the key's state accepts.
    template <class Key, class Visit>
    static std::optional<Automaton> explore(Key start, Budget& budget, Visit visit,
                                            size_t max_states = kMaxStates);

    static Automaton anything();
    static std::optional<Automaton> of_length(Count length, Budget& budget);
    static std::optional<Automaton> of_words(std::span<const std::u32string> words, Budget& budget);

    /// If `inclusive`, accepts the texts that end at their first `terminator`. Otherwise, accepts those that
    /// do not contain it.
    static std::optional<Automaton> until(std::u32string_view terminator, bool inclusive, Budget& budget);

    [[nodiscard]] std::optional<Automaton> intersect(const Automaton& other, Budget& budget,
                                                     size_t max_states = kMaxStates) const;
    /// An equivalent automaton with the fewest states, or this one if the budget runs out.
    [[nodiscard]] Automaton minimized(Budget& budget) const;
    [[nodiscard]] Automaton complement() const;

    /// The state after a character, or nothing if no text can be accepted from there.
    [[nodiscard]] std::optional<size_t> next(size_t state, char32_t character) const;
    [[nodiscard]] bool accepts(std::u32string_view text) const;
    [[nodiscard]] bool empty() const { return !states_[0].accepts && states_[0].edges.empty(); }

    /// The first is the start state.
    [[nodiscard]] std::span<const State> states() const { return states_; }

private:
    explicit Automaton(std::vector<State> states);

    std::vector<State> states_;
};

template <class Key, class Visit>
std::optional<Automaton> Automaton::explore(Key start, Budget& budget, Visit visit, size_t max_states) {
    std::map<Key, size_t> numbers{{std::move(start), 0}};
    std::vector<const Key*> keys{&numbers.begin()->first};
    std::vector<State> states;
    while (states.size() < keys.size()) {
        State state;
        state.accepts = visit(*keys[states.size()], [&](CharRange on, const Key& key) {
            const auto [entry, is_new] = numbers.try_emplace(key, keys.size());
            if (is_new) keys.push_back(&entry->first);
            state.add_edge(on, entry->second);
        });
        if (!budget.spend(4 * (1 + state.edges.size())) || keys.size() > max_states) return std::nullopt;
        states.push_back(std::move(state));
    }
    return Automaton(std::move(states));
}

}  // namespace reprise::json_schema
