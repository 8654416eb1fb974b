#include "chat/json_escapes.h"

#include <charconv>
#include <cstdint>

namespace reprise::chat {
namespace {

constexpr std::string_view kReplacementEscape = "\\ufffd";

enum class Surrogate : uint8_t { none, high, low };

/// What the escape at the start of `text` stands for.
Surrogate surrogate_at(std::string_view text) {
    if (!text.starts_with("\\u") || text.size() < kReplacementEscape.size()) return Surrogate::none;
    uint32_t unit = 0;
    std::from_chars(text.data() + 2, text.data() + kReplacementEscape.size(), unit, 16);
    if (unit < 0xD800 || unit > 0xDFFF) return Surrogate::none;
    return unit < 0xDC00 ? Surrogate::high : Surrogate::low;
}

}  // namespace

std::optional<std::string> without_lone_surrogates(std::string_view json) {
    std::optional<std::string> repaired;
    // Skipping two bytes passes over an escaped backslash.
    for (size_t at = 0; (at = json.find('\\', at)) != std::string_view::npos; at += 2) {
        const Surrogate found = surrogate_at(json.substr(at));
        if (found == Surrogate::none) continue;
        if (const size_t next = at + kReplacementEscape.size();
            found == Surrogate::high && surrogate_at(json.substr(next)) == Surrogate::low) {
            at = next;
            continue;
        }
        if (!repaired) repaired = json;
        repaired->replace(at, kReplacementEscape.size(), kReplacementEscape);
    }
    return repaired;
}

}  // namespace reprise::chat
