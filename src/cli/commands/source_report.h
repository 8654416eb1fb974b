#pragma once

#include <string>

#include "cli/terminal/terminal.h"
#include "server/http/json.h"

/// Shows the user where an answer came from.
namespace reprise::cli {

/// Prints a message's `citations`, each passage once.
void print_citations(const server::Json& citations, Stream stream);

/// One sentence on a reply's `search`: the sources, and how they were read.
std::string search_report(const server::Json& search);

}  // namespace reprise::cli
