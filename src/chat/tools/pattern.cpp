#include "chat/tools/pattern.h"

#include <algorithm>

#include "chat/tools/text.h"

namespace reprise::tools {
namespace {

// An undecided match is tried again at each byte, so these bounds keep parsing linear.
constexpr size_t kMaxSpace = 48;
constexpr size_t kMaxSlot = 200;

using enum PatternMatch::Fit;

bool is_in_name(char byte) {
    return is_alphanumeric(byte) || byte == '_' || byte == '-' || byte == '.';
}

class Matcher {
public:
    Matcher(std::string_view text, std::span<const std::string> names)
        : text_(text), rest_(text), names_(names) {}

    PatternMatch run(std::string_view pattern) {
        std::string_view rest_at_end;
        bool has_ended = false;
        bool may_skip = true;
        for (size_t at = 0; at < pattern.size(); ++at) {
            const char wanted = pattern[at];
            if (wanted == kLookAhead) {
                rest_at_end = rest_;
                has_ended = true;
            }
            if (is_space(wanted) || wanted == kLookAhead) {
                may_skip = true;
                continue;
            }
            if (wanted != kKey && (may_skip || std::string_view("<{}[](,:").contains(wanted))) skip_space();
            result_.fit = take(wanted, pattern.substr(at + 1));
            if (result_.fit != yes) return result_;
            may_skip = std::string_view(">{}[],:").contains(wanted);
        }
        result_.fit = yes;
        result_.size = text_.size() - (has_ended ? rest_at_end : rest_).size();
        return result_;
    }

private:
    void skip_space() { rest_.remove_prefix(leading_space(rest_.substr(0, kMaxSpace)).size()); }

    PatternMatch::Fit take(char wanted, std::string_view following) {
        if (rest_.empty()) return so_far;
        switch (wanted) {
            case kName: {
                const PatternMatch::Fit fit = take_known_name();
                return fit == no ? take_run(result_.name, is_in_name) : fit;
            }
            case kKnownName:
                return take_known_name();
            case kId:
                return take_run(result_.id, is_in_name);
            case kIndex:
                return take_run(result_.index, is_digit);
            case kKey:
                return take_run(result_.name,
                                [&](char byte) { return byte != '\n' && !following.starts_with(byte); });
            default:
                if (rest_.front() != wanted) return no;
                rest_.remove_prefix(1);
                return yes;
        }
    }

    PatternMatch::Fit take_known_name() {
        for (const std::string& name : names_) {
            if (name.starts_with(rest_)) return so_far;
            if (!rest_.starts_with(name) || is_in_name(rest_[name.size()])) continue;
            result_.name = rest_.substr(0, name.size());
            rest_.remove_prefix(name.size());
            return yes;
        }
        return no;
    }

    PatternMatch::Fit take_run(std::string_view& slot, auto belongs) {
        slot = {rest_.begin(), std::ranges::find_if_not(rest_, belongs)};
        rest_.remove_prefix(slot.size());
        if (slot.empty() || slot.size() > kMaxSlot) return no;
        return rest_.empty() ? so_far : yes;
    }

    std::string_view text_;
    std::string_view rest_;
    std::span<const std::string> names_;
    PatternMatch result_;
};

}  // namespace

PatternMatch match(std::string_view pattern, std::string_view text, std::span<const std::string> names) {
    return Matcher(text, names).run(pattern);
}

bool Terminator::push(char byte, std::string& passed) {
    held_ += byte;
    while (!marker_.starts_with(held_)) {
        passed += held_.front();
        held_.erase(0, 1);
    }
    if (held_ != marker_) return false;
    held_.clear();
    return true;
}

}  // namespace reprise::tools
