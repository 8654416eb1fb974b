#include "chat/json_schema/any_order.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

namespace reprise::json_schema {
namespace {

/// The bytes of one grammar that may go to orders, and about what one step from a set to the next takes.
constexpr size_t kOrderRoom = 576UZ << 10U;
constexpr size_t kBytesPerStep = 18;

/// Optional members are tracked only up to this many members in all.
constexpr size_t kFewMembers = 6;
constexpr size_t kMaxTracked = 63;

/// A bit for each tracked member.
using Written = uint64_t;

/// The number of neighbours, among `count` members, of which just one is written.
size_t boundaries(Written written, size_t count) {
    return static_cast<size_t>(
        std::popcount((written ^ (written >> 1U)) & ((Written{1} << (count - 1)) - 1)));
}

/// The most boundaries with which the sets of `count` members need no more than `room` bytes. With one, they
/// are written forwards or backwards. Nothing if even that is too much.
std::optional<size_t> affordable_boundaries(size_t count, size_t room) {
    if (count == 0 || count > kMaxTracked) return std::nullopt;
    std::optional<size_t> most;
    size_t sets = 0;
    for (size_t limit = 0, ways = 1; limit < count; ++limit) {
        sets += 2 * ways;
        // On average, half of the members may come next.
        if (sets * count / 2 * kBytesPerStep > room) break;
        if (limit > 0 || count == 1) most = limit;
        ways = ways * (count - 1 - limit) / (limit + 1);
    }
    return most;
}

/// Builds a rule for what may follow each set of written members.
class OrderWriter {
public:
    OrderWriter(RuleSet& grammar, std::span<const Member> members, Symbol other, const Sequence& separator)
        : grammar_(grammar), separator_(separator) {
        for (const auto& [text, is_required] : members) {
            if (is_required) tracked_.push_back(grammar.add({text}));
        }
        required_ = tracked_.size();

        // One object leaves some room for the next.
        const size_t room = (kOrderRoom - std::min(kOrderRoom, grammar.exempt_size())) * 4 / 5;
        const size_t most_tracked = room > kOrderRoom / 2 ? kFewMembers : 0;
        Alternatives repeatable;
        for (const auto& [text, is_required] : members) {
            if (is_required) continue;
            if (tracked_.size() < most_tracked) {
                tracked_.push_back(grammar.add({text}));
            } else {
                repeatable.push_back(text);
            }
        }
        if (grammar.may_match(other)) repeatable.push_back({other});
        if (!repeatable.empty()) {
            repeatable_ = grammar.choice(std::move(repeatable));
            repeats_ = {grammar.repeat(grammar.add({separator + *repeatable_}), {})};
        }
        max_boundaries_ = affordable_boundaries(tracked_.size(), room);
    }

    Symbol run() {
        // The first alternative is the one that an error blames, so it starts with a required member.
        Alternatives starts;
        Sequence rest = repeats_;
        if (max_boundaries_) {
            const size_t before = grammar_.size();
            starts.push_back({next(0)});
            rest = after(0);
            grammar_.exempt(grammar_.size() - before);
        } else if (required_ > 0) {
            starts.push_back({in_listed_order()});
            rest += separator_ + starts.front();
        }
        if (repeatable_) starts.push_back(*repeatable_ + rest);
        return grammar_.add(std::move(starts));
    }

private:
    Symbol in_listed_order() {
        Sequence all;
        for (const Symbol member : tracked_) all += (all.empty() ? U"" : separator_) + member + repeats_;
        return grammar_.add({all});
    }

    [[nodiscard]] bool may_end(Written written) const {
        return std::cmp_greater_equal(std::countr_one(written), required_);
    }

    /// A tracked member that is not written yet, and all that follows it.
    Symbol next(Written written) {
        if (const auto known = nexts_.find(written); known != nexts_.end()) return known->second;
        Alternatives ways;
        for (size_t index = 0; index < tracked_.size(); ++index) {
            const Written then = written | (Written{1} << index);
            if (then == written || boundaries(then, tracked_.size()) > max_boundaries_) continue;
            // All but the last symbol is the same in many rules, which share it.
            const Sequence way = tracked_[index] + after(then);
            ways.push_back({grammar_.add({way.substr(0, way.size() - 1)}), way.back()});
        }
        return nexts_[written] = grammar_.add(std::move(ways));
    }

    /// All that follows the last of the written members.
    Sequence after(Written written) {
        const Sequence more = separator_ + next(written);
        return may_end(written) ? repeats_ + grammar_.add({U"", more}) : repeats_ + more;
    }

    RuleSet& grammar_;
    const Sequence& separator_;
    std::vector<Symbol> tracked_;  ///< The members that come at most once, the required ones first.
    size_t required_ = 0;
    std::optional<Symbol> repeatable_;  ///< Any other member.
    Sequence repeats_;                  ///< Any number of those, each after a separator.
    std::optional<size_t> max_boundaries_;
    std::map<Written, Symbol> nexts_;
};

}  // namespace

Symbol in_any_order(RuleSet& grammar, std::span<const Member> members, Symbol other,
                    const Sequence& separator) {
    return OrderWriter(grammar, members, other, separator).run();
}

}  // namespace reprise::json_schema
