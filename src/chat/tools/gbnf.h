#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>

/// Pieces of GBNF.
namespace reprise::tools {

/// One of several sequences, as an item.
std::string either(std::span<const std::string> sequences);

/// The text or nothing.
std::string maybe(std::string_view text);

/// A pattern's text as it stands, with the given GBNF in its slots.
std::string spelled(std::string_view pattern, const std::map<char, std::string>& slots);

}  // namespace reprise::tools
