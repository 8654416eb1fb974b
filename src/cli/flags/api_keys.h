#pragma once

#include <filesystem>
#include <string_view>

#include "server/http/api_keys.h"

// A key that is misread can open a server to a guessable word, so whatever could be meant another way is
// refused. Each Error reads on from a flag's name, and never repeats a key.
namespace reprise::cli {

/// Adds keys with commas between them.
void add_key_list(server::ApiKeys& keys, std::string_view list, server::Access access = server::Access::key);

/// Adds those of a text file, whose lines are `KEY`, `KEY NAME`, `KEY tenant=NAME` or comments.
void add_key_file(server::ApiKeys& keys, const std::filesystem::path& path,
                  server::Access access = server::Access::key);

}  // namespace reprise::cli
