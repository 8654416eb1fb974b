#include "chat/json_schema/pattern.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <utility>
#include <vector>

#include "chat/json_schema/regex.h"

namespace reprise::json_schema {
namespace {

constexpr size_t kStepsPerAttempt = 400'000;

/// How an expression is interpreted. Turning these off gives approximations that need fewer states.
struct Reading {
    bool starts_anywhere = true;  ///< Otherwise the match must start where the text does.
    bool ends_anywhere = true;
    bool looks_ahead = true;                 ///< Otherwise look-aheads always hold.
    size_t max_repeats = Count::kUnbounded;  ///< A count above this is not kept.
};

/// Builds a Thompson NFA, and applies the subset construction to it. Each look-ahead is a separate automaton
/// for all the text after it, which every NFA thread that passes the look-ahead runs from there on.
class Compiler {
public:
    Compiler(Reading reading, Budget& budget) : reading_(reading), budget_(budget) {}

    /// `^` matches at the start of the text only if `is_begin`.
    std::optional<Automaton> compile(const Term& root, bool is_begin = true) && {
        const Term anything{.kind = Term::Kind::repeat,
                            .children = {{.kind = Term::Kind::character, .characters = CharSet::all()}}};
        const size_t accept = add({});
        found_ = reading_.ends_anywhere ? link(anything, accept) : accept;
        size_t start = link(root, found_);
        if (reading_.starts_anywhere) start = link(anything, start);
        seen_.resize(nodes_.size());
        std::optional<Automaton> texts =
            Automaton::explore(Key({{.node = start}}, is_begin), budget_,
                               [&](const Key& key, auto go) { return visit(key, go); });
        return has_failed_ ? std::nullopt : std::move(texts);
    }

private:
    static constexpr size_t kAccept = 0;

    struct Node {
        const Term* test = nullptr;  ///< A character to read or an assertion to pass, before going on.
        std::vector<size_t> next;
    };

    struct Thread {
        size_t node = 0;
        /// The look-aheads that are still undecided: the index of each one's automaton, and its state.
        std::set<std::pair<size_t, size_t>> checks;

        auto operator<=>(const Thread&) const = default;
    };
    using Threads = std::vector<Thread>;
    using Key = std::pair<Threads, bool>;  ///< With a flag for the start of the text.

    size_t add(Node node) {
        nodes_.push_back(std::move(node));
        return nodes_.size() - 1;
    }

    /// Returns a node that matches `term` and goes on to `next`.
    size_t link(const Term& term, size_t next) {
        if (!budget_.spend(4)) return next;
        switch (term.kind) {
            case Term::Kind::sequence:
                for (const Term& child : term.children | std::views::reverse) next = link(child, next);
                return next;
            case Term::Kind::choice: {
                Node fork;
                for (const Term& child : term.children) fork.next.push_back(link(child, next));
                return add(std::move(fork));
            }
            case Term::Kind::repeat:
                return link_repeat(term.children[0], term.count, next);
            case Term::Kind::ahead:
            case Term::Kind::not_ahead:
                return reading_.looks_ahead ? add({.test = &term, .next = {next}}) : next;
            default:
                return add({.test = &term, .next = {next}});
        }
    }

    size_t link_repeat(const Term& term, Count count, size_t next) {
        if (count.max > reading_.max_repeats) count = {.min = std::min(count.min, reading_.max_repeats)};
        size_t start = next;
        if (count.is_bounded()) {
            for (size_t i = count.min; i < count.max && budget_.spend(1); ++i)
                start = add({.next = {link(term, start), next}});
        } else {
            start = add({});
            nodes_[start].next = {link(term, start), next};
        }
        for (size_t i = 0; i < count.min && budget_.spend(1); ++i) start = link(term, start);
        return start;
    }

    /// The index of the automaton for the texts that may follow a look-ahead.
    size_t look_ahead(const Term& term, bool at_begin) {
        const auto [entry, is_new] = look_ahead_indexes_.try_emplace({&term, at_begin}, look_aheads_.size());
        if (is_new) {
            const std::optional<Automaton> texts =
                Compiler({.starts_anywhere = false}, budget_).compile(term.children[0], at_begin);
            has_failed_ |= !texts;
            const Automaton found = texts.value_or(Automaton::anything());
            look_aheads_.push_back(term.kind == Term::Kind::ahead ? found : found.complement());
        }
        return entry->second;
    }

    [[nodiscard]] const Automaton::State& state_of(std::pair<size_t, size_t> check) const {
        return look_aheads_[check.first].states()[check.second];
    }

    /// The epsilon closure of `pending`: the threads that wait for a character or for the end, or that
    /// accept.
    Threads close(Threads pending, bool at_begin, bool at_end) {
        using enum Term::Kind;
        ++round_;
        std::set<Thread> seen_with_checks;
        Threads waiting;
        while (!pending.empty() && budget_.spend(1 + pending.back().checks.size())) {
            Thread thread = std::move(pending.back());
            pending.pop_back();
            const bool is_new = thread.checks.empty() ? std::exchange(seen_[thread.node], round_) != round_
                                                      : seen_with_checks.insert(thread).second;
            if (!is_new) continue;
            const auto& [test, next] = nodes_[thread.node];
            const Term::Kind kind = test ? test->kind : sequence;
            if (thread.node == kAccept || kind == character || kind == end) waiting.push_back(thread);
            if (kind == character || (kind == begin && !at_begin) || (kind == end && !at_end)) continue;
            if (kind == ahead || kind == not_ahead) thread.checks.emplace(look_ahead(*test, at_begin), 0);
            for (const size_t node : next) pending.push_back({node, thread.checks});
        }
        std::ranges::sort(waiting);
        return waiting;
    }

    /// The thread after a character, unless that or a look-ahead ends it.
    [[nodiscard]] std::optional<Thread> step(const Thread& thread, char32_t character) const {
        const Node& node = nodes_[thread.node];
        if (!node.test->characters.has(character)) return std::nullopt;
        Thread after{.node = node.next[0]};
        for (const auto& [index, from] : thread.checks) {
            const std::optional<size_t> to = look_aheads_[index].next(from, character);
            if (!to) return std::nullopt;
            const Automaton::State holds_for_good{.edges = {{{0, kLastChar}, *to}}, .accepts = true};
            if (state_of({index, *to}) != holds_for_good) after.checks.emplace(index, *to);
        }
        return after;
    }

    /// Once a search has succeeded, other matches in progress no longer matter.
    Threads advance(Threads from) {
        Threads waiting = close(std::move(from), false, false);
        const bool has_found =
            reading_.ends_anywhere && std::ranges::contains(waiting, Thread{.node = kAccept});
        return has_found ? close({{.node = found_}}, false, false) : waiting;
    }

    /// The code points at which any thread's transition changes, in order.
    std::vector<char32_t> cuts_for(const Threads& readers) {
        std::vector<char32_t> cuts;
        for (const Thread& thread : readers) {
            const size_t before = cuts.size();
            for (const auto& [first, last] : nodes_[thread.node].test->characters.ranges())
                cuts.insert(cuts.end(), {first, last + 1});
            for (const auto& check : thread.checks) {
                for (const auto& [on, to] : state_of(check).edges)
                    cuts.insert(cuts.end(), {on.first, on.last + 1});
            }
            if (!budget_.spend((cuts.size() - before) / 2)) return {};
        }
        std::ranges::sort(cuts);
        cuts.erase(std::ranges::unique(cuts).begin(), cuts.end());
        return cuts;
    }

    bool visit(const Key& key, auto go) {
        const auto& [from, at_begin] = key;
        Threads readers = close(from, at_begin, false);
        std::erase_if(readers, [](const Thread& thread) { return thread.node == kAccept; });
        const std::vector<char32_t> cuts = cuts_for(readers);
        for (size_t i = 1; i < cuts.size() && budget_.spend(readers.size()); ++i) {
            Threads next;
            for (const Thread& thread : readers) {
                if (std::optional<Thread> after = step(thread, cuts[i - 1]))
                    next.push_back(*std::move(after));
            }
            if (!next.empty()) go({cuts[i - 1], cuts[i] - 1}, Key(advance(std::move(next)), false));
        }
        return std::ranges::any_of(close(from, at_begin, true), [&](const Thread& thread) {
            return thread.node == kAccept && std::ranges::all_of(thread.checks, [&](const auto& check) {
                       return state_of(check).accepts;
                   });
        });
    }

    Reading reading_;
    Budget& budget_;
    std::vector<Node> nodes_;
    std::vector<Automaton> look_aheads_;
    std::map<std::pair<const Term*, bool>, size_t> look_ahead_indexes_;
    bool has_failed_ = false;   ///< Whether a look-ahead was too large.
    size_t found_ = 0;          ///< Where a search goes on after its match.
    std::vector<size_t> seen_;  ///< For each node, the last round of `close` that met it with no checks.
    size_t round_ = 0;
};

}  // namespace

Pattern compile_pattern(std::string_view source, Budget& budget) {
    if (!budget.spend(64 * std::min(source.size(), kMaxRegexBytes))) return {};
    const std::optional<Regex> regex = parse_regex(source);
    if (!regex) return {};
    std::vector<Reading> readings{{}, {.starts_anywhere = false, .ends_anywhere = false}};
    if (regex->looks_ahead) {
        readings.push_back({.looks_ahead = false});
        readings.push_back({.starts_anywhere = false, .ends_anywhere = false, .looks_ahead = false});
    }
    readings.push_back(
        {.starts_anywhere = false, .ends_anywhere = false, .looks_ahead = false, .max_repeats = 8});
    for (const Reading reading : readings) {
        std::optional<Automaton> texts = budget.lend(
            kStepsPerAttempt, [&](Budget& part) { return Compiler(reading, part).compile(regex->root); });
        if (!texts) continue;
        const bool is_sound = regex->is_exact && reading.looks_ahead;
        return {.texts = *std::move(texts),
                .is_exact = is_sound && reading.starts_anywhere,
                .is_sound = is_sound};
    }
    return {};
}

}  // namespace reprise::json_schema
