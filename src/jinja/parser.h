#pragma once

#include <memory>
#include <string_view>

#include "jinja/syntax.h"

namespace reprise::jinja {

/// Throws an Error with the line.
std::unique_ptr<Program> parse(std::string_view source);

}  // namespace reprise::jinja
