#pragma once

#include <optional>
#include <string_view>

#include "chat/tools/probe.h"
#include "chat/tools/syntax.h"

/// Finds a template's syntax, by rendering samples and seeing what stands between them.
namespace reprise::tools {

/// Learns all but the calls. `source` is the template's text.
Syntax learn_turn(const Probe& probe, std::string_view source);

/// `syntax` with the calls that the template prints, if they are of a kind that we can describe and read
/// back.
std::optional<Syntax> learn_calls(const Probe& probe, const Syntax& syntax);

}  // namespace reprise::tools
