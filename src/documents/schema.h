#pragma once

#include <filesystem>

#include "store/sqlite.h"

namespace reprise::documents {

/// Brings the `documents.db` at `path` to the present schema, in one transaction. Throws Error if it has a
/// newer.
void prepare_schema(sqlite::Database& database, const std::filesystem::path& path);

}  // namespace reprise::documents
