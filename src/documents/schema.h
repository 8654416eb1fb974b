#pragma once

#include <filesystem>

#include "base/sqlite.h"

namespace reprise::documents {

/// Brings the `documents.db` at `path` to the present schema, in one transaction. Throws Error if it has a
/// newer.
void prepare_schema(sqlite::Database& database, const std::filesystem::path& path);

/// Whether the file has the earlier schema that view_as_present() can show.
bool is_viewable(sqlite::Database& database);

/// Lets this connection read such a file as if it had been migrated, and write nothing. So a store that is
/// only read stays as it is, and may lie on a disk that is full or read-only.
void view_as_present(sqlite::Database& database);

}  // namespace reprise::documents
