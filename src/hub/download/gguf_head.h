#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace reprise::hub {

/// Enough for the keys that precede the tokenizer's. Writers put the architecture first, or nearly.
inline constexpr size_t kGgufHeadBytes = 64 * 1024UZ;

/// The `general.architecture` of a GGUF file that starts with `head`. Nothing if these bytes do not have it,
/// whatever else they are. ggml's own reader needs the whole header, which has megabytes of tokens.
std::optional<std::string> architecture_in(std::string_view head);

}  // namespace reprise::hub
