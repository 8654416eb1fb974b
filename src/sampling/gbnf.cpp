#include "sampling/gbnf.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "model/llama/assumptions.h"

namespace reprise::sampling {
namespace {

constexpr size_t kMaxExpandedBytes = 64UZ << 20U;
constexpr size_t kMaxNesting = 100;
constexpr size_t kMaxDepth = 1000;
constexpr size_t kMaxWays = 10'000;

constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kHexDigits = "0123456789abcdefABCDEF";
constexpr std::string_view kNameLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-";

[[noreturn]] void refuse(std::string_view text, size_t at, std::string_view problem) {
    const std::string_view before = text.substr(0, at);
    const auto starts_character = [](char byte) { return (static_cast<uint8_t>(byte) & 0xC0U) != 0x80; };
    const auto column = std::ranges::count_if(before.substr(before.rfind('\n') + 1), starts_character);
    throw Error(ErrorKind::invalid, fmt::format("is not valid at line {}, column {}: {}",
                                                std::ranges::count(before, '\n') + 1, column + 1, problem));
}

/// The grammar's structure, without the characters that it matches.
struct Tree {
    enum class Kind : uint8_t { terminal, reference, sequence, choice, repeat };
    struct Node {
        Kind kind = Kind::terminal;
        size_t at = 0;
        std::vector<size_t> children;
        std::string_view name;  ///< Of a reference.
        bool optional = false;  ///< Of a repeat: whether it may be left out.
        size_t copies = 1;      ///< Of a repeat: how many copies of its child llama.cpp makes.
    };

    std::vector<Node> nodes;
    std::map<std::string_view, size_t> rules;
    size_t expanded_bytes = 0;
};
using enum Tree::Kind;

class Parser {
public:
    Parser(std::string_view text, const std::function<bool(std::string_view)>& is_token)
        : text_(text), is_token_(is_token) {}

    Tree parse() && {
        for (skip_space(true); at_ < text_.size(); skip_space(true)) {
            rule_ = take_all(kNameLetters);
            if (rule_.empty()) fail("expected the name of a rule");
            skip_space(false);
            expect("::=");
            tree_.rules[rule_] = parse_choice(0);
            if (at_ < text_.size() && !is_at("\r\n")) fail("expected an item, or the end of the line");
        }
        tree_.expanded_bytes = expanded_bytes_;
        return std::move(tree_);
    }

private:
    /// A node, and its size in llama.cpp, which unrolls every repetition.
    struct Item {
        size_t node = 0;
        size_t elements = 1;
        size_t rules = 1;
    };

    size_t parse_choice(size_t nesting) {
        if (nesting > kMaxNesting) fail(fmt::format("groups are nested more than {} deep", kMaxNesting));
        Tree::Node node{.kind = choice, .at = at_};
        do {
            skip_space(true);
            node.children.push_back(parse_sequence(nesting));
        } while (take("|"));
        return add(std::move(node));
    }

    size_t parse_sequence(size_t nesting) {
        Tree::Node node{.kind = sequence, .at = at_};
        while (std::optional<Item> item = parse_item(nesting)) {
            for (skip_space(nesting > 0); is_at("*+?{"); skip_space(nesting > 0))
                item = parse_repeat(*item, nesting > 0);
            if (item->elements > 0) node.children.push_back(item->node);
        }
        return add(std::move(node));
    }

    std::optional<Item> parse_item(size_t nesting) {
        const size_t start = at_;
        if (take("(")) {
            const size_t rules_before = made_rules_;
            expand(0, 1);
            const size_t node = parse_choice(nesting + 1);
            expect(")");
            return Item{.node = node, .rules = made_rules_ - rules_before};
        }
        if (is_at(kNameLetters))
            return Item{.node = add({.kind = reference, .at = start, .name = take_all(kNameLetters)})};
        size_t elements = 1;
        if (take("\"")) {
            elements = parse_characters("\"");
        } else if (take("[")) {
            take("^");
            elements = parse_characters("]");
        } else if (is_at("<!")) {
            parse_token();
        } else if (!take(".")) {
            return std::nullopt;
        }
        return Item{.node = add({.at = start}), .elements = elements};
    }

    /// Returns at least the number of characters before `closing`.
    size_t parse_characters(std::string_view closing) {
        const size_t start = at_;
        while (!take(closing)) {
            if (at_ == text_.size())
                refuse(text_, start - 1, fmt::format("this lacks its closing {}", closing));
            if (text_[at_++] == '\\') parse_escape();
        }
        return at_ - start - 1;
    }

    void parse_escape() {
        if (!is_at(R"(xuUtrn\"[])"))
            refuse(text_, at_ - 1,
                   R"(the escapes are \xHH, \uHHHH, \UHHHHHHHH, \t, \r, \n, \\, \", \[ and \])");
        const size_t form = std::string_view("xuU").find(text_[at_++]);
        for (size_t digits = form == std::string_view::npos ? 0 : 2UZ << form; digits > 0; --digits, ++at_) {
            if (!is_at(kHexDigits)) fail("expected a hexadecimal digit");
        }
    }

    void parse_token() {
        take("!");
        const size_t start = at_;
        expect("<");
        if (take("[")) {
            parse_number();
            expect("]>");
            return;
        }
        at_ = std::min(text_.find('>', at_), text_.size());
        expect(">");
        if (!is_token_(text_.substr(start, at_ - start)))
            refuse(text_, start, "this is not one token of the model: put it in quotes to match it as text");
    }

    Item parse_repeat(const Item& item, bool newlines) {
        const size_t start = at_;
        if (item.elements == 0) fail("there is nothing to repeat");
        const auto [min, max] = parse_bounds(newlines);
        if (max && *max < min) refuse(text_, start, "the most repetitions are fewer than the least");
        const size_t times = std::max(max.value_or(min), 1UZ);
        if (item.rules * times > model::kMaxGrammarRepeats) {
            refuse(text_, start,
                   fmt::format("at most {} repetitions are possible, those inside them included",
                               model::kMaxGrammarRepeats));
        }
        const size_t copies = max.value_or(min + 1);
        expand(item.elements * copies, copies - min);
        const size_t node = add(
            {.kind = repeat, .at = start, .children = {item.node}, .optional = min == 0, .copies = copies});
        return {.node = node,
                .elements = item.elements * min + (copies > min ? 1 : 0),
                .rules = item.rules * times};
    }

    std::pair<size_t, std::optional<size_t>> parse_bounds(bool newlines) {
        if (take("*")) return {0, std::nullopt};
        if (take("+")) return {1, std::nullopt};
        if (take("?")) return {0, 1};
        expect("{");
        skip_space(newlines);
        const size_t min = parse_number();
        std::optional<size_t> max = min;
        skip_space(newlines);
        if (take(",")) {
            skip_space(newlines);
            max = is_at(kDigits) ? std::optional(parse_number()) : std::nullopt;
            skip_space(newlines);
        }
        expect("}");
        return {min, max};
    }

    /// Saturates, far above any limit.
    size_t parse_number() {
        if (!is_at(kDigits)) fail("expected a number");
        size_t number = 0;
        for (const char digit : take_all(kDigits))
            number = std::min<size_t>(number * 10 + kDigits.find(digit), UINT32_MAX);
        return number;
    }

    /// Counts the memory that llama.cpp will need. It names each generated rule after the enclosing rule.
    void expand(size_t elements, size_t rules) {
        made_rules_ += rules;
        expanded_bytes_ += 24 * elements + (256 + rule_.size()) * rules;
        if (expanded_bytes_ > kMaxExpandedBytes)
            fail("its repetitions, written out, are too large: use fewer");
    }

    void skip_space(bool newlines) {
        for (take_all(newlines ? " \t\r\n" : " \t"); take("#"); take_all(newlines ? " \t\r\n" : " \t"))
            at_ = std::min(text_.find_first_of("\r\n", at_), text_.size());
    }

    [[nodiscard]] bool is_at(std::string_view letters) const {
        return at_ < text_.size() && letters.contains(text_[at_]);
    }

    bool take(std::string_view word) {
        const bool is_there = text_.substr(at_).starts_with(word);
        if (is_there) at_ += word.size();
        return is_there;
    }

    std::string_view take_all(std::string_view letters) {
        const size_t start = at_;
        while (is_at(letters)) ++at_;
        return text_.substr(start, at_ - start);
    }

    void expect(std::string_view word) {
        if (!take(word)) fail(fmt::format("expected {}", word));
    }

    size_t add(Tree::Node node) {
        tree_.nodes.push_back(std::move(node));
        return tree_.nodes.size() - 1;
    }

    [[noreturn]] void fail(std::string_view problem) const { refuse(text_, at_, problem); }

    std::string_view text_;
    const std::function<bool(std::string_view)>& is_token_;
    size_t at_ = 0;
    std::string_view rule_;
    size_t made_rules_ = 0;
    size_t expanded_bytes_ = 0;
    Tree tree_;
};

/// Expands each node to the terminals that it can start with, as llama.cpp does at every step. llama.cpp
/// keeps a stack for each such path, and misses left recursion behind a rule that can be empty.
class FirstSetCheck {
public:
    FirstSetCheck(std::string_view text, const Tree& tree)
        : text_(text), tree_(tree), known_(tree.nodes.size()) {}

    void run() {
        for (size_t index = 0; index < tree_.nodes.size(); ++index) {
            first_set_of(index, 0);
            if (tree_.nodes[index].kind != sequence) continue;
            size_t ways = 0;  // Matching can also resume in the middle of a sequence.
            for (const size_t child : tree_.nodes[index].children) {
                const FirstSet first_set = first_set_of(child, 0);
                ways += first_set.ways;
                check({.ways = ways}, child);
                if (!first_set.may_be_empty) ways = 0;
            }
        }
    }

private:
    struct FirstSet {
        size_t ways = 0;
        size_t depth = 0;
        bool may_be_empty = false;
    };
    struct Known {
        bool entered = false;
        std::optional<FirstSet> first_set;
    };

    FirstSet first_set_of(size_t index, size_t depth) {
        Known& known = known_[index];
        if (known.first_set) return *known.first_set;
        if (std::exchange(known.entered, true))
            fail(index, "this is left recursion: make the rule match some text before it refers to itself");
        check({.depth = depth}, index);
        FirstSet first_set = compute(index, depth + 1);
        ++first_set.depth;
        check(first_set, index);
        known.first_set = first_set;
        return first_set;
    }

    FirstSet compute(size_t index, size_t depth) {
        const Tree::Node& node = tree_.nodes[index];
        if (node.kind == terminal) return {.ways = 1};
        if (node.kind == reference) {
            const auto rule = tree_.rules.find(node.name);
            if (rule == tree_.rules.end()) fail(index, fmt::format("no rule is named {:.80}", node.name));
            return first_set_of(rule->second, depth);
        }
        FirstSet whole{.may_be_empty = node.kind == sequence || node.optional};
        for (const size_t child : node.children) {
            const FirstSet part = first_set_of(child, depth);
            whole.ways += part.ways * (part.may_be_empty ? node.copies : 1);
            whole.depth = std::max(whole.depth, part.depth);
            if (node.kind != sequence && part.may_be_empty) whole.may_be_empty = true;
            if (node.kind == sequence && !part.may_be_empty) {
                whole.may_be_empty = false;
                break;
            }
        }
        whole.ways = std::max(whole.ways, 1UZ);
        return whole;
    }

    void check(const FirstSet& first_set, size_t index) const {
        if (first_set.depth > kMaxDepth) fail(index, "too many rules start with one another: merge some");
        if (first_set.ways > kMaxWays)
            fail(index,
                 fmt::format("this can start in more than {} ways: factor out what they share", kMaxWays));
    }

    [[noreturn]] void fail(size_t index, std::string_view problem) const {
        refuse(text_, tree_.nodes[index].at, problem);
    }

    std::string_view text_;
    const Tree& tree_;
    std::vector<Known> known_;
};

}  // namespace

void check_gbnf(std::string_view text, const std::function<bool(std::string_view)>& is_token) {
    if (text.size() > kMaxGrammarBytes) throw Error(ErrorKind::invalid, "is longer than 1 MiB: shorten it");
    if (text.contains('\0')) refuse(text, text.find('\0'), R"(write a NUL as \x00)");
    const Tree tree = Parser(text, is_token).parse();
    FirstSetCheck(text, tree).run();
    if (!tree.rules.contains("root")) refuse(text, text.size(), "no rule is named root");
}

size_t grammar_memory_bytes(std::string_view text) try {
    constexpr size_t kBytesPerCharacter = 12;
    const std::function<bool(std::string_view)> is_token = [](std::string_view /*spelling*/) { return true; };
    return kBytesPerCharacter * text.size() + Parser(text, is_token).parse().expanded_bytes;
} catch (const Error&) {
    return 0;
}

}  // namespace reprise::sampling
