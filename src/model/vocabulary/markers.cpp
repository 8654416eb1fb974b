#include "model/vocabulary/markers.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>

namespace reprise::model {
namespace {

bool is_html_tag(std::string_view spelling) {
    constexpr std::string_view kElements =
        " a b blockquote body caption code div em footer h1 h2 h3 h4 h5 h6 html i iframe img li s span strong"
        " sub sup table tbody td tfoot th thead tr u ul ";
    spelling.remove_prefix(spelling.starts_with("</") ? 2 : 1);
    spelling.remove_suffix(1);
    return kElements.contains(fmt::format(" {} ", spelling));
}

size_t first_character_bytes(std::string_view text) {
    size_t bytes = 1;
    while (bytes < text.size() && (static_cast<uint8_t>(text[bytes]) & 0xC0U) == 0x80) ++bytes;
    return bytes;
}

}  // namespace

bool Markers::looks_like_one(std::string_view spelling) {
    if (spelling.starts_with('[') && spelling.ends_with(']')) return true;
    return spelling.starts_with('<') && spelling.ends_with('>') && !is_html_tag(spelling);
}

void Markers::add(std::string_view spelling, bool strips_left) {
    if (spelling.size() <= first_character_bytes(spelling)) return;  // There is nowhere to cut it.
    strips_left_[spelling] = strips_left;
    lengths_.insert(spelling.size());
    first_bytes_.set(static_cast<uint8_t>(spelling.front()));
}

std::vector<Markers::Cut> Markers::cuts(std::string_view text, std::span<const TextRange> literals) const {
    std::vector<Cut> found;
    size_t covered = 0;  // Markers may overlap. This is where those seen so far end.
    for (size_t at = 0; at < text.size(); ++at) {
        const std::string_view marker = match(text.substr(at));
        if (marker.empty()) continue;
        while (!literals.empty() && literals.front().end <= at) literals = literals.subspan(1);
        if (!literals.empty() && literals.front().begin < at + marker.size()) {
            found.push_back({.at = at + first_character_bytes(marker), .inside_marker = true});
        } else if (at > 0 && at >= covered && !strips_left_.at(marker)) {
            found.push_back({.at = at, .inside_marker = false});
        }
        covered = std::max(covered, at + marker.size());
    }
    return found;
}

std::string_view Markers::match(std::string_view text) const {
    if (!first_bytes_.test(static_cast<uint8_t>(text.front()))) return {};
    for (const size_t length : lengths_) {
        if (strips_left_.contains(text.substr(0, length))) return text.substr(0, length);
    }
    return {};
}

}  // namespace reprise::model
