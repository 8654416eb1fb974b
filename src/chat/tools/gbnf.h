#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>

/// Building blocks of the GBNF grammars for tool calls.
namespace reprise::tools {

/// A group that matches any one of the sequences.
std::string either(std::span<const std::string> sequences);

/// Matches the text, or nothing.
std::string maybe(std::string_view text);

/// Matches a pattern's text exactly, with the given GBNF in its slots.
std::string spelled(std::string_view pattern, const std::map<char, std::string>& slots);

}  // namespace reprise::tools
