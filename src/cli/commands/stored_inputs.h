#pragma once

#include <span>
#include <string>
#include <vector>

#include "cli/client/client.h"
#include "cli/flags/options.h"

/// The stored documents that a command line names.
namespace reprise::cli {

/// The entries that these ids and globs find, each once, in the order of the patterns and then of id. Throws
/// a `not_found` Error if one finds nothing.
std::vector<Json> select_documents(Client& client, std::span<const std::string> patterns);

/// Stores a document again if its file on this machine has changed since. Throws if that file no longer gives
/// a text, so that no answer comes from the old one.
void refresh_document(Client& client, const Options& options, const Json& entry);

/// The ids that select_documents() finds, each of them refreshed.
std::vector<std::string> current_documents(Client& client, const Options& options,
                                           std::span<const std::string> patterns);

}  // namespace reprise::cli
