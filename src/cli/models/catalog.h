#pragma once

#include <functional>
#include <vector>

#include "app/models/catalog_entry.h"
#include "cli/flags/options.h"

namespace reprise::cli {

/// Whether `serve` offers a catalog of models, and not the one that is named or was used last.
bool serves_many(const Options& options);

/// A function that lists the models, by name: Ollama's, the downloaded ones, the folder's, the presets' and
/// the one on the command line. It throws an Error if the folder or the preset file cannot be read, and logs
/// each warning once. One thread at a time may call it.
std::function<std::vector<app::CatalogEntry>()> catalog_scanner(Options options);

}  // namespace reprise::cli
