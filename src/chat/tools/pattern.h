#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

/// A pattern is a template's text with control bytes for the parts that vary. White space in it stands for
/// any or none, and some may also stand beside its punctuation.
namespace reprise::tools {

inline constexpr char kName = '\1';       ///< Of a tool, whether or not the request lists it.
inline constexpr char kKnownName = '\2';  ///< Of a tool that the request lists.
inline constexpr char kId = '\3';
inline constexpr char kIndex = '\4';
inline constexpr char kKey = '\5';        ///< Any line, up to the byte that follows in the pattern.
inline constexpr char kLookAhead = '\6';  ///< What follows must match too, but is no part of the match.

inline constexpr std::string_view kSlots = "\1\2\3\4\5";

struct PatternMatch {
    enum class Fit : uint8_t { no, so_far, yes };

    Fit fit = Fit::no;
    size_t size = 0;
    std::string_view name;  ///< Or the key.
    std::string_view id;
    std::string_view index;
};

/// Matches the start of `text`. `so_far` means that the text ends too early to tell, which it can do only
/// for some hundred bytes. `names` are the request's tools, the longest first.
PatternMatch match(std::string_view pattern, std::string_view text, std::span<const std::string> names = {});

/// Finds a mark in text that comes a byte at a time.
class Terminator {
public:
    explicit Terminator(std::string_view mark) : mark_(mark) {}

    /// Whether `byte` ends the mark. Appends to `passed` the bytes that are now known to come before it.
    bool push(char byte, std::string& passed);

    /// The bytes that may yet begin the mark.
    [[nodiscard]] const std::string& held() const { return held_; }

private:
    std::string mark_;
    std::string held_;
};

}  // namespace reprise::tools
