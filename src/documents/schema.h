#pragma once

#include <filesystem>

#include "base/sqlite.h"

// The tables of `documents.db`, and its migrations.
namespace reprise::documents {

/// Creates the tables of the database at `path`, or migrates them to the current schema, in one transaction.
/// Throws an `unsupported` Error, and changes nothing, if its schema is newer or predates the first release.
void prepare_schema(sqlite::Database& database, const std::filesystem::path& path);

/// Whether the file has schema 2, which view_as_current_schema() supports.
bool is_viewable(sqlite::Database& database);

/// Makes this connection read-only, and lets it query a file of schema 2 as if it had been migrated. So a
/// store that is only read stays unchanged, and may be on a disk that is full or read-only.
void view_as_current_schema(sqlite::Database& database);

}  // namespace reprise::documents
