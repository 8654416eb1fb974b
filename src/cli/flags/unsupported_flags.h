#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

/// The flags of `llama-server` that have no Flag here, so that its command lines still start.
namespace reprise::cli {

/// Flags that are all treated alike, for one reason.
struct UnsupportedFlags {
    enum class Treatment : uint8_t {
        ignored,   ///< With a warning.
        refused,   ///< Running without them would mislead.
        expanded,  ///< They stand for flags of ours.
    };

    Treatment treatment;
    std::string_view switches;  ///< Names, with spaces between them.
    std::string_view valued;    ///< Those that take a value.
    std::string_view text;      ///< The reason, which reads on from "as", or else the expansion.
};

std::span<const UnsupportedFlags> unsupported_flags();

struct Translation {
    std::vector<std::string> arguments;  ///< With our flags alone.
    std::vector<std::string> warnings;   ///< One for each flag or variable that was ignored.
};

/// Takes the unsupported flags out of a command line and, for `serve`, looks for their variables. Throws an
/// Error for one that is refused.
Translation translate_unsupported_flags(std::span<const std::string> arguments);

}  // namespace reprise::cli
