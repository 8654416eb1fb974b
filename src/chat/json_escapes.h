#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace reprise::chat {

/// JSON text in which each escaped surrogate that lacks its partner is U+FFFD, at the same offsets. Absent if
/// there is none. JavaScript and Python write them when a string was cut inside a character.
std::optional<std::string> without_lone_surrogates(std::string_view json);

}  // namespace reprise::chat
