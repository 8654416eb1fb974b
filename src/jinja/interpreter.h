#pragma once

#include "jinja/options.h"
#include "jinja/syntax.h"
#include "jinja/text.h"
#include "jinja/value.h"

namespace reprise::jinja {

/// One render. Throws Raised, or an Error with the line.
Text interpret(const Program& program, const Dict& variables, const Options& options);

}  // namespace reprise::jinja
