#pragma once

#include <filesystem>
#include <span>

#include "cli/commands/folder_files.h"

// Which files this store's commands have stored, and under which ids.
//
// A document's `source` is whatever its writer claimed, and that may have been another client of a server. If
// a command read any file that a source names, such a client could have it upload the user's private files.
namespace reprise::cli {

/// It keeps only hashes. If the store cannot be written, it keeps nothing.
void remember_added(const std::filesystem::path& store, std::span<const SourceFile> sources);

/// False also if the file's path now leads elsewhere, through a link.
bool was_added(const std::filesystem::path& store, const SourceFile& source);

}  // namespace reprise::cli
