#include "chat/json_schema/grammar.h"

#include <fmt/format.h>

#include <algorithm>
#include <cassert>
#include <set>
#include <utility>

#include "base/error.h"

namespace reprise::json_schema {
namespace {

constexpr size_t kMaxSize = 4UZ << 20U;

/// llama.cpp's grammar matcher expands each repetition, and refuses a count of 2,000. Larger counts are split
/// into blocks.
constexpr size_t kBlock = 1000;
constexpr size_t kMaxCount = 100'000;
constexpr size_t kMaxRepeatsInAll = 100'000;

bool is_rule(Symbol symbol) {
    return symbol > kLastChar;
}

/// Has no hyphen, unlike the names of a Builder's other rules.
std::string name_of(Symbol rule) {
    return fmt::format("j{:x}", static_cast<uint32_t>(rule - kLastChar));
}

void append_character(char32_t character, std::string_view special, std::string& to) {
    const auto code = static_cast<uint32_t>(character);
    if (code == '"' || code == '\\') {
        to += {'\\', static_cast<char>(code)};
    } else if (code >= ' ' && code <= '~' && !special.contains(static_cast<char>(code))) {
        to += static_cast<char>(code);
    } else if (code <= 0xFF) {
        to += fmt::format("\\x{:02X}", code);
    } else {
        to += code <= 0xFFFF ? fmt::format("\\u{:04X}", code) : fmt::format("\\U{:08X}", code);
    }
}

std::string spell_class(const CharSet& characters) {
    constexpr std::string_view kSpecial = "[]^-";
    std::string text = "[";
    for (const auto& [first, last] : characters.ranges()) {
        append_character(first, kSpecial, text);
        if (last > first) append_character(last, kSpecial, text += '-');
    }
    return text + ']';
}

}  // namespace

std::string spell_literal(std::u32string_view characters) {
    std::string text = "\"";
    for (const char32_t character : characters) append_character(character, "", text);
    return text + '"';
}

Symbol RuleSet::add(Alternatives alternatives) {
    if (alternatives.size() == 1 && alternatives[0].size() == 1) return alternatives[0][0];
    if (const auto known = by_alternatives_.find(alternatives); known != by_alternatives_.end())
        return known->second;
    const Symbol symbol = create({.is_nothing = alternatives.empty()});
    fill(symbol, alternatives);
    by_alternatives_.emplace(std::move(alternatives), symbol);
    return symbol;
}

Symbol RuleSet::choice(Alternatives alternatives) {
    std::ranges::sort(alternatives);
    alternatives.erase(std::ranges::unique(alternatives).begin(), alternatives.end());
    return alternatives.empty() ? add({}) : add({factor(alternatives, 0)});
}

/// Matches the sequences without their first `from` symbols, which they all share.
Sequence RuleSet::factor(std::span<const Sequence> sorted, size_t from) {
    const std::u32string_view first = std::u32string_view(sorted.front()).substr(from);
    if (sorted.size() == 1) return Sequence(first);
    const Sequence common(first.begin(),
                          std::ranges::mismatch(first, std::u32string_view(sorted.back()).substr(from)).in1);
    const size_t fork = from + common.size();
    Alternatives branches;
    while (!sorted.empty()) {
        const auto next = [&](const Sequence& sequence) {
            return std::u32string_view(sequence).substr(fork, 1);
        };
        const auto size = static_cast<size_t>(
            std::ranges::upper_bound(sorted, next(sorted.front()), {}, next) - sorted.begin());
        branches.push_back(factor(sorted.first(size), fork));
        sorted = sorted.subspan(size);
    }
    return common + add(std::move(branches));
}

Symbol RuleSet::one_of(const CharSet& characters) {
    const auto ranges = characters.ranges();
    if (ranges.empty()) return add({});
    if (ranges.front().first == ranges.back().last) return ranges.front().first;
    const auto [entry, is_new] = by_characters_.try_emplace(characters);
    if (is_new) entry->second = create({.terminal = spell_class(characters), .can_match = true});
    return entry->second;
}

Count RuleSet::countable(Count count, bool is_strict) const {
    if (is_strict && count.is_bounded() && count.min <= kMaxCount) count.max = std::min(count.max, kMaxCount);
    if (count.max > kMaxCount) count = {.min = std::min(count.min, kMaxCount)};
    if (repeats_ > kMaxRepeatsInAll && count.max > 64) count = {.min = std::min(count.min, 64UZ)};
    return count;
}

Symbol RuleSet::repeat(Symbol item, Count count) {
    assert(!count.empty());
    count = countable(count, /*is_strict=*/false);
    if ((count.is_bounded() ? count.max : count.min) < 2 * kBlock) return plain_repeat(item, count);

    const Symbol block = plain_repeat(item, {kBlock, kBlock});
    const size_t blocks = count.min / kBlock;
    count = count.after(blocks * kBlock);
    if (!count.is_bounded()) return add({{plain_repeat(block, {blocks, blocks}), plain_repeat(item, count)}});

    // Either a whole block follows, or a partial block and then the end, so the matcher has at most two paths
    // at a time.
    const size_t spare = count.max - count.min;
    Symbol more = plain_repeat(item, {.max = spare % kBlock});
    for (size_t i = 0; i < spare / kBlock; ++i)
        more = add({{plain_repeat(item, {.max = kBlock - 1})}, {block, more}});
    return add({{plain_repeat(block, {blocks, blocks}), plain_repeat(item, {count.min, count.min}), more}});
}

Symbol RuleSet::plain_repeat(Symbol item, Count count) {
    if (count.max == 0) return add({U""});
    const auto [entry, is_new] = by_repeat_.try_emplace({item, count});
    if (is_new) {
        entry->second = create({.count = count, .can_match = count.min == 0});
        fill(entry->second, {{item}});
        repeats_ += count.is_bounded() ? count.max : count.min;
    }
    return entry->second;
}

Symbol RuleSet::nothing(std::string reason) {
    return create({.reason = std::move(reason), .is_nothing = true});
}

Symbol RuleSet::declare(std::string reason) {
    return create({.reason = std::move(reason)});
}

void RuleSet::define(Symbol rule, Symbol meaning) {
    fill(rule, {{meaning}});
}

Symbol RuleSet::create(Rule made) {
    grow(16 + made.terminal.size() + made.reason.size() / 8);
    rules_.push_back(std::move(made));
    return kLastChar + static_cast<Symbol>(rules_.size());
}

void RuleSet::fill(Symbol symbol, Alternatives alternatives) {
    Rule& filled = rule(symbol);
    filled.alternatives = std::move(alternatives);
    filled.blockers.resize(filled.alternatives.size());
    for (size_t index = 0; index < filled.alternatives.size(); ++index) {
        const Sequence& sequence = filled.alternatives[index];
        grow(4 + sequence.size() + 6 * static_cast<size_t>(std::ranges::count_if(sequence, is_rule)));
        for (const Symbol part : sequence) {
            if (can_match(part)) continue;
            ++filled.blockers[index];
            rule(part).blocked.emplace_back(symbol, index);
        }
    }
    if (std::ranges::contains(filled.blockers, 0)) mark_matching(symbol);
}

void RuleSet::mark_matching(Symbol symbol) {
    for (std::vector pending{symbol}; !pending.empty();) {
        Rule& marked = rule(pending.back());
        pending.pop_back();
        marked.can_match = true;
        for (const auto& [waiter, index] : std::exchange(marked.blocked, {})) {
            if (--rule(waiter).blockers[index] == 0) pending.push_back(waiter);
        }
    }
}

void RuleSet::grow(size_t bytes) {
    size_ += bytes;
    if (size_ > kMaxSize) throw Error(ErrorKind::invalid, "needs a grammar of over 1 MiB: simplify it");
}

std::string RuleSet::why_not(Symbol symbol) const {
    std::string reason;
    for (std::set<Symbol> seen; seen.insert(symbol).second;) {
        const Rule& cause = rule(symbol);
        if (!cause.reason.empty()) reason = cause.reason;
        if (cause.alternatives.empty()) break;
        symbol = *std::ranges::find_if(cause.alternatives[0], [&](Symbol part) { return !can_match(part); });
    }
    return reason;
}

std::string RuleSet::keep(Symbol symbol) {
    assert(can_match(symbol));
    if (!is_rule(symbol) || !rule(symbol).terminal.empty()) symbol = plain_repeat(symbol, {1, 1});
    kept_.push_back(symbol);
    return name_of(symbol);
}

std::string RuleSet::print() const {
    std::string text;
    std::vector<bool> is_printed(rules_.size());
    for (std::vector<Symbol> needed = kept_; !needed.empty();) {
        const Symbol symbol = needed.back();
        needed.pop_back();
        if (is_printed[symbol - kLastChar - 1]) continue;
        is_printed[symbol - kLastChar - 1] = true;
        text += name_of(symbol) + " ::= " + print_body(rule(symbol), needed) + '\n';
    }
    return text;
}

std::string RuleSet::print_body(const Rule& printed, std::vector<Symbol>& needed) const {
    if (!printed.terminal.empty()) return printed.terminal;
    std::string body;
    for (size_t index = 0; index < printed.alternatives.size(); ++index) {
        if (printed.blockers[index] > 0) continue;
        if (!body.empty()) body += " | ";
        body += print_sequence(printed.alternatives[index], needed);
    }
    if (body.empty()) return spell_literal(U"");  // No repeats of what cannot match.
    if (!printed.count) return body;
    const auto [min, max] = *printed.count;
    return fmt::format("{}{{{},{}}}", body, min, printed.count->is_bounded() ? std::to_string(max) : "");
}

std::string RuleSet::print_sequence(std::u32string_view sequence, std::vector<Symbol>& needed) const {
    if (sequence.empty()) return spell_literal(sequence);
    std::string text;
    while (!sequence.empty()) {
        if (!text.empty()) text += ' ';
        const auto characters =
            static_cast<size_t>(std::ranges::find_if(sequence, is_rule) - sequence.begin());
        if (characters > 0) {
            text += spell_literal(sequence.substr(0, characters));
        } else if (const std::string& terminal = rule(sequence[0]).terminal;
                   !terminal.empty() && terminal.size() <= 12) {
            text += terminal;
        } else {
            text += name_of(sequence[0]);
            needed.push_back(sequence[0]);
        }
        sequence.remove_prefix(std::max(characters, 1UZ));
    }
    return text;
}

}  // namespace reprise::json_schema
