#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

/// A pattern is text from a template, with control bytes as slots for the parts that vary. White space in a
/// pattern matches any white space or none, and white space may also appear next to its punctuation.
namespace reprise::tools {

inline constexpr char kName = '\1';       ///< Any tool name, whether or not the request lists it.
inline constexpr char kKnownName = '\2';  ///< The name of a tool that the request lists.
inline constexpr char kId = '\3';
inline constexpr char kIndex = '\4';
inline constexpr char kKey = '\5';        ///< Any text on one line, up to the pattern's next byte.
inline constexpr char kLookAhead = '\6';  ///< The rest must match too, but is not consumed.

inline constexpr std::string_view kSlots = "\1\2\3\4\5";

struct PatternMatch {
    enum class Fit : uint8_t { no, so_far, yes };

    Fit fit = Fit::no;
    size_t size = 0;
    std::string_view name;  ///< What a name slot or a key slot matched.
    std::string_view id;
    std::string_view index;
};

/// Matches the pattern at the start of `text`. `so_far` means that more text is needed to decide, which can
/// be the case for only a few hundred bytes. `names` are the request's tool names, longest first.
PatternMatch match(std::string_view pattern, std::string_view text, std::span<const std::string> names = {});

/// Finds a marker in text that arrives one byte at a time.
class Terminator {
public:
    explicit Terminator(std::string_view marker) : marker_(marker) {}

    /// Returns whether `byte` completes the marker. Appends to `passed` the bytes that are now known to
    /// precede it.
    bool push(char byte, std::string& passed);

    /// The bytes that may still be the start of the marker.
    [[nodiscard]] const std::string& held() const { return held_; }

private:
    std::string marker_;
    std::string held_;
};

}  // namespace reprise::tools
