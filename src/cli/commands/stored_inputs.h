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

/// The ids that select_documents() finds. A document whose file on this machine has changed is first stored
/// again. Throws if such a file no longer gives a text, so that no answer comes from the old one.
std::vector<std::string> current_documents(Client& client, const Options& options,
                                           std::span<const std::string> patterns);

struct CurrentShelf {
    std::vector<std::string> ids;
    bool is_whole = true;  ///< False if a document was left out.
};

/// The same for a question to many documents, which one such file should not stop: it is logged as an error,
/// and left out. Without patterns, it takes all documents.
CurrentShelf current_shelf(Client& client, const Options& options, std::span<const std::string> patterns);

}  // namespace reprise::cli
