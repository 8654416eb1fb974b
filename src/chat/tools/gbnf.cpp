#include "chat/tools/gbnf.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

#include "chat/json_schema/schema.h"
#include "chat/tools/pattern.h"

namespace reprise::tools {
namespace {

/// Each optional member that may appear anywhere, but only once, doubles the number of rules. Members beyond
/// this count are allowed to repeat.
constexpr size_t kMaxCounted = 3;

std::string spelled_separator(const Members& members) {
    return members.separator.empty() ? "" : json_schema::literal(members.separator);
}

/// Builds a rule for what may follow, for each number of required members written and each set of optional
/// ones used.
class LooseOrder {
public:
    LooseOrder(json_schema::Builder& builder, const Members& members)
        : builder_(builder), separator_(spelled_separator(members)), none_(members.none) {
        std::vector<std::string> others;
        for (const auto& [rule, is_required] : members.named) {
            std::vector<std::string>& optional = counted_.size() < kMaxCounted ? counted_ : others;
            (is_required ? required_ : optional).push_back(rule);
        }
        if (!members.other.empty()) others.push_back(members.other);
        if (!others.empty()) repeatable_ = builder_.add_rule("optional", either(others));
    }

    std::string run() {
        // From the end, so that the recursion stays shallow.
        for (size_t written = required_.size(); written > 0; --written) next(written, 0);
        std::vector<std::string> ways = next(0, 0);
        if (!repeatable_.empty()) ways.push_back(repeatable_ + " " + rest(0, 0));
        if (required_.empty()) ways.push_back(maybe(none_));
        return either(ways);
    }

private:
    /// `used` has a bit for each counted member.
    std::vector<std::string> next(size_t written, unsigned used) {
        std::vector<std::string> ways;
        if (written < required_.size()) ways.push_back(required_[written] + " " + rest(written + 1, used));
        for (size_t index = 0; index < counted_.size(); ++index) {
            const unsigned bit = 1U << index;
            if ((used & bit) == 0) ways.push_back(counted_[index] + " " + rest(written, used | bit));
        }
        return ways;
    }

    std::string rest(size_t written, unsigned used) {
        if (const auto known = rests_.find({written, used}); known != rests_.end()) return known->second;
        std::string body = repeatable_.empty() ? "" : fmt::format("({} {})* ", separator_, repeatable_);
        if (const std::vector<std::string> ways = next(written, used); !ways.empty())
            body += fmt::format("({} {}){}", separator_, either(ways), written < required_.size() ? "" : "?");
        return rests_[{written, used}] = body.empty() ? "" : builder_.add_rule("r", body);
    }

    json_schema::Builder& builder_;
    std::string separator_;
    std::string none_;
    std::vector<std::string> required_;
    std::vector<std::string> counted_;
    std::string repeatable_;
    std::map<std::pair<size_t, unsigned>, std::string> rests_;
};

}  // namespace

std::string either(std::span<const std::string> sequences) {
    std::string item = "(";
    for (const std::string& sequence : sequences) item.append(item.size() > 1 ? " | " : "").append(sequence);
    return item + ")";
}

std::string maybe(std::string_view text) {
    return json_schema::literal(text) + (text.empty() ? "" : "?");
}

std::string spelled(std::string_view pattern, const std::map<char, std::string>& slots) {
    std::string sequence;
    for (size_t slot = 0; (slot = pattern.find_first_of(kSlots)) != std::string_view::npos;) {
        if (slot > 0) sequence += json_schema::literal(pattern.substr(0, slot)) + " ";
        sequence += slots.at(pattern[slot]) + " ";
        pattern.remove_prefix(slot + 1);
    }
    return sequence + json_schema::literal(pattern);
}

std::string in_order(json_schema::Builder& builder, const Members& members) {
    const std::string separator = spelled_separator(members);
    std::vector<std::string> starts = {maybe(members.none)};
    std::string rest;
    for (const auto& [rule, is_required] : std::views::reverse(members.named)) {
        if (is_required) starts.clear();
        starts.push_back(fmt::format("{} {}", rule, rest));
        rest =
            builder.add_rule("r", fmt::format("({} {}){} {}", separator, rule, is_required ? "" : "?", rest));
    }
    return either(starts);
}

std::string in_loose_order(json_schema::Builder& builder, const Members& members) {
    return LooseOrder(builder, members).run();
}

}  // namespace reprise::tools
