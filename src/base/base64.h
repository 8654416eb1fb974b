#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace reprise::base64 {

std::string encode(std::string_view bytes);

/// Returns nothing if `text` is not base64. White space is skipped, and padding is optional.
std::optional<std::string> decode(std::string_view text);

}  // namespace reprise::base64
