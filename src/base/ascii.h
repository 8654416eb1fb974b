#pragma once

#include <algorithm>
#include <cctype>
#include <string>
#include <string_view>

namespace reprise {

/// For names in which case does not matter: of headers, hosts, extensions and encodings.
inline std::string in_lower_case(std::string_view text) {
    std::string lower(text);
    std::ranges::transform(lower, lower.begin(), [](unsigned char letter) { return std::tolower(letter); });
    return lower;
}

}  // namespace reprise
