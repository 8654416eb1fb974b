#include "schema/pattern.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>
#include <vector>

#include "schema/regex.h"

namespace reprise::schema {
namespace {

constexpr size_t kStepsPerAttempt = 400'000;

/// How an expression is read. The later ways need fewer states.
struct Reading {
    bool searches = true;                    ///< Otherwise the match must be the whole text.
    size_t max_repeats = Count::kUnbounded;  ///< A count above this is not kept.
};

/// Thompson's automaton, and the subset construction on it.
class Compiler {
public:
    Compiler(Reading reading, Budget& budget) : reading_(reading), budget_(budget) {}

    std::optional<Automaton> compile(const Term& root) && {
        const Term anything{.kind = Term::Kind::repeat,
                            .children = {{.kind = Term::Kind::character, .characters = CharSet::all()}}};
        const size_t accept = add({});
        size_t start = 0;
        if (reading_.searches) {
            found_ = link(anything, accept);
            start = link(anything, link(root, found_));
        } else {
            start = link(root, accept);
        }
        seen_.resize(nodes_.size());
        return Automaton::explore(Key({start}, true), budget_,
                                  [&](const Key& key, auto go) { return visit(key, go); });
    }

private:
    static constexpr size_t kAccept = 0;

    struct Node {
        const Term* test = nullptr;  ///< A character to read or an anchor to be at, before going on.
        std::vector<size_t> next;
    };
    using Nodes = std::vector<size_t>;
    using Key = std::pair<Nodes, bool>;  ///< And whether it is the start of the text.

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

    /// The nodes that wait for a character or for the end, or accept, and that `pending` leads to at no cost.
    Nodes close(Nodes pending, bool at_begin, bool at_end) {
        ++round_;
        Nodes waiting;
        while (!pending.empty() && budget_.spend(1)) {
            const size_t index = pending.back();
            pending.pop_back();
            if (std::exchange(seen_[index], round_) == round_) continue;
            const auto& [test, next] = nodes_[index];
            const bool is_begin = test != nullptr && test->kind == Term::Kind::begin;
            if (is_begin ? at_begin : !test || (at_end && test->kind == Term::Kind::end))
                pending.insert(pending.end(), next.begin(), next.end());
            if (index == kAccept || (test && !is_begin)) waiting.push_back(index);
        }
        std::ranges::sort(waiting);
        return waiting;
    }

    /// Once a search has succeeded, other matches in progress no longer matter.
    Nodes advance(const Nodes& from) {
        Nodes waiting = close(from, false, false);
        const bool has_found = reading_.searches && std::ranges::contains(waiting, kAccept);
        return has_found ? close({found_}, false, false) : waiting;
    }

    bool visit(const Key& key, auto go) {
        const auto& [from, at_begin] = key;
        Nodes readers = close(from, at_begin, false);
        std::erase_if(readers, [&](size_t index) { return index == kAccept; });
        std::vector<char32_t> cuts;
        for (const size_t index : readers) {
            const auto ranges = nodes_[index].test->characters.ranges();
            if (!budget_.spend(ranges.size())) return false;
            for (const auto& [first, last] : ranges) cuts.insert(cuts.end(), {first, last + 1});
        }
        std::ranges::sort(cuts);
        cuts.erase(std::ranges::unique(cuts).begin(), cuts.end());
        for (size_t i = 1; i < cuts.size() && budget_.spend(readers.size()); ++i) {
            Nodes next;
            for (const size_t index : readers) {
                if (nodes_[index].test->characters.has(cuts[i - 1])) next.push_back(nodes_[index].next[0]);
            }
            if (!next.empty()) go({cuts[i - 1], cuts[i] - 1}, Key(advance(next), false));
        }
        return std::ranges::contains(close(from, at_begin, true), kAccept);
    }

    Reading reading_;
    Budget& budget_;
    std::vector<Node> nodes_;
    size_t found_ = 0;          ///< Where a search goes on after its match.
    std::vector<size_t> seen_;  ///< For each node, the last round of `close` that met it.
    size_t round_ = 0;
};

}  // namespace

Pattern compile_pattern(std::string_view source, Budget& budget) {
    if (!budget.spend(64 * std::min(source.size(), kMaxRegexBytes))) return {};
    const std::optional<Regex> regex = parse_regex(source);
    if (!regex) return {};
    bool is_exact = regex->is_exact;
    for (const Reading reading : {Reading{}, {.searches = false}, {.searches = false, .max_repeats = 8}}) {
        std::optional<Automaton> texts = budget.lend(
            kStepsPerAttempt, [&](Budget& part) { return Compiler(reading, part).compile(regex->root); });
        if (texts) return {.texts = *std::move(texts), .is_exact = is_exact};
        is_exact = false;
    }
    return {};
}

}  // namespace reprise::schema
