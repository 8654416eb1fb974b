#pragma once

#include <memory>
#include <string_view>

#include "chat/jinja/syntax/ast.h"

namespace reprise::jinja {

/// Throws an Error with the line.
std::unique_ptr<Program> parse(std::string_view source);

}  // namespace reprise::jinja
