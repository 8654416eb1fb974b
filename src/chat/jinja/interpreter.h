#pragma once

#include "chat/jinja/options.h"
#include "chat/jinja/syntax/ast.h"
#include "chat/jinja/text.h"
#include "chat/jinja/value.h"

namespace reprise::jinja {

/// One render. Throws Raised, or an Error with the line.
Text interpret(const Program& program, const Dict& variables, const RenderOptions& options);

}  // namespace reprise::jinja
