#include "base/printable.h"

#include <algorithm>
#include <array>
#include <format>

#include "base/utf8.h"

namespace reprise {
namespace {

/// An inclusive range of characters. UTF-8 strings sort in code point order.
struct ControlRange {
    std::string_view first, last;
};

// NOLINTBEGIN(misc-misleading-bidirectional)
constexpr auto kControlRanges = std::to_array<ControlRange>({
    {{"\0", 1}, "\b"},
    {"\n", "\x1F"},
    {"\x7F", "\x7F"},
    {"\u0080", "\u009F"},
    {"\u061C", "\u061C"},
    {"\u200E", "\u200F"},
    {"\u2028", "\u202E"},
    {"\u2066", "\u2069"},
});
// NOLINTEND(misc-misleading-bidirectional)

/// The length in bytes of the control that `text` starts with, or zero.
size_t control_length(std::string_view text) {
    for (const auto& [first, last] : kControlRanges) {
        const std::string_view start = text.substr(0, first.size());
        if (first <= start && start <= last) return start.size();
    }
    return 0;
}

std::string replace_controls(std::string_view text, std::string (*replacement)(std::string_view control)) {
    const std::string valid = utf8::repair(text);
    std::string shown;
    for (std::string_view rest = valid; !rest.empty();) {
        const size_t length = control_length(rest);
        if (length == 0) {
            shown += rest.front();
        } else {
            shown += replacement(rest.substr(0, length));
        }
        rest.remove_prefix(std::max(length, 1UZ));
    }
    return shown;
}

}  // namespace

std::string in_quotes(std::string_view text) {
    return std::format("{:?}", text);
}

std::string escape_controls(std::string_view text) {
    return replace_controls(text, [](std::string_view control) {
        const std::string quoted = in_quotes(control);
        return quoted.substr(1, quoted.size() - 2);
    });
}

std::string strip_controls(std::string_view text) {
    return replace_controls(
        text, [](std::string_view control) { return std::string(control == "\n" ? "\n" : ""); });
}

}  // namespace reprise
