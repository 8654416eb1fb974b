#include "chat/json_schema/automaton.h"

#include <algorithm>
#include <set>
#include <tuple>

namespace reprise::json_schema {

void Automaton::State::add_edge(CharRange on, size_t to) {
    if (!edges.empty() && edges.back().to == to && edges.back().on.last + 1 == on.first) {
        edges.back().on.last = on.last;
    } else {
        edges.push_back({on, to});
    }
}

Automaton::Automaton(std::vector<State> states) : states_(std::move(states)) {
    std::vector<std::vector<size_t>> sources(states_.size());
    std::vector<size_t> pending;
    for (size_t from = 0; from < states_.size(); ++from) {
        for (const Edge& edge : states_[from].edges) sources[edge.to].push_back(from);
        if (states_[from].accepts) pending.push_back(from);
    }
    std::vector<bool> is_live(states_.size());
    while (!pending.empty()) {
        const size_t state = pending.back();
        pending.pop_back();
        if (!is_live[state]) pending.insert(pending.end(), sources[state].begin(), sources[state].end());
        is_live[state] = true;
    }
    for (State& state : states_)
        std::erase_if(state.edges, [&](const Edge& edge) { return !is_live[edge.to]; });
}

Automaton Automaton::anything() {
    return Automaton({State{.edges = {{.on = {0, kLastChar}, .to = 0}}, .accepts = true}});
}

std::optional<Automaton> Automaton::of_length(Count length, Budget& budget) {
    const size_t top = length.is_bounded() ? length.max : length.min;
    if (top >= kMaxStates) return std::nullopt;
    return explore(0UZ, budget, [&](size_t read, auto go) {
        if (read < length.max) go({0, kLastChar}, std::min(read + 1, top));
        return length.has(read);
    });
}

std::optional<Automaton> Automaton::of_words(std::span<const std::u32string> words, Budget& budget) {
    std::vector<std::u32string_view> sorted(words.begin(), words.end());
    std::ranges::sort(sorted);
    using Key = std::tuple<size_t, size_t, size_t>;  // The words that still fit, and the characters read.
    return explore(Key(0, sorted.size(), 0), budget, [&](const Key& key, auto go) {
        auto [first, end, read] = key;
        budget.spend(end - first);
        const size_t start = first;
        while (first < end && sorted[first].size() == read) ++first;
        const bool is_word = first > start;
        for (size_t next = first; first < end; first = next) {
            const char32_t character = sorted[first][read];
            while (next < end && sorted[next][read] == character) ++next;
            go({character, character}, {first, next, read + 1});
        }
        return is_word;
    });
}

std::optional<Automaton> Automaton::until(std::u32string_view terminator, bool inclusive, Budget& budget) {
    const std::set<char32_t> letters(terminator.begin(), terminator.end());
    // Each state is the longest prefix of the terminator that the text ends with.
    return explore(0UZ, budget, [&](size_t matched, auto go) {
        if (matched == terminator.size()) return inclusive;
        char32_t next = 0;
        for (const char32_t letter : letters) {
            const std::u32string text = std::u32string(terminator.substr(0, matched)) + letter;
            std::u32string_view ending = text;
            while (!terminator.starts_with(ending)) ending.remove_prefix(1);
            if (letter > next) go({next, letter - 1}, 0UZ);
            go({letter, letter}, ending.size());
            next = letter + 1;
        }
        if (next <= kLastChar) go({next, kLastChar}, 0UZ);
        return !inclusive;
    });
}

std::optional<Automaton> Automaton::intersect(const Automaton& other, Budget& budget,
                                              size_t max_states) const {
    return explore(
        std::pair(0UZ, 0UZ), budget,
        [&](std::pair<size_t, size_t> key, auto go) {
            const State& ours = states_[key.first];
            const State& theirs = other.states_[key.second];
            budget.spend(ours.edges.size() + theirs.edges.size());
            for (auto a = ours.edges.begin(), b = theirs.edges.begin();
                 a != ours.edges.end() && b != theirs.edges.end(); ++(a->on.last < b->on.last ? a : b)) {
                const CharRange both{std::max(a->on.first, b->on.first), std::min(a->on.last, b->on.last)};
                if (both.first <= both.last) go(both, {a->to, b->to});
            }
            return ours.accepts && theirs.accepts;
        },
        max_states);
}

/// Moore's algorithm: classes of states are split until the members of each lead to the same classes.
Automaton Automaton::minimized(Budget& budget) const {
    std::vector<size_t> classes(states_.size());
    for (size_t count = 0;;) {
        std::map<State, size_t> numbers;
        std::vector<size_t> finer;
        for (const State& state : states_) {
            if (!budget.spend(1 + state.edges.size())) return *this;
            State merged{.accepts = state.accepts};
            for (const auto& [on, to] : state.edges) merged.add_edge(on, classes[to]);
            finer.push_back(numbers.try_emplace(std::move(merged), numbers.size()).first->second);
        }
        if (numbers.size() == std::exchange(count, numbers.size())) {
            std::vector<State> fewest(count);
            for (const auto& [state, number] : numbers) fewest[number] = state;
            return Automaton(std::move(fewest));
        }
        classes = std::move(finer);
    }
}

Automaton Automaton::complement() const {
    const size_t sink = states_.size();
    std::vector<State> opposite(sink + 1);
    opposite[sink] = {.edges = {{{0, kLastChar}, sink}}, .accepts = true};
    for (size_t from = 0; from < sink; ++from) {
        std::vector<Edge>& edges = opposite[from].edges;
        char32_t next = 0;
        for (const Edge& edge : states_[from].edges) {
            if (edge.on.first > next) edges.push_back({{next, edge.on.first - 1}, sink});
            edges.push_back(edge);
            next = edge.on.last + 1;
        }
        if (next <= kLastChar) edges.push_back({{next, kLastChar}, sink});
        opposite[from].accepts = !states_[from].accepts;
    }
    return Automaton(std::move(opposite));
}

std::optional<size_t> Automaton::next(size_t state, char32_t character) const {
    const std::vector<Edge>& edges = states_[state].edges;
    const auto edge = std::ranges::lower_bound(edges, character, {}, [](const Edge& e) { return e.on.last; });
    if (edge == edges.end() || edge->on.first > character) return std::nullopt;
    return edge->to;
}

bool Automaton::accepts(std::u32string_view text) const {
    size_t state = 0;
    for (const char32_t character : text) {
        const std::optional<size_t> after = next(state, character);
        if (!after) return false;
        state = *after;
    }
    return states_[state].accepts;
}

}  // namespace reprise::json_schema
