#pragma once

#include <optional>

#include "api/document_prefixes.h"
#include "api/json.h"
#include "documents/library.h"

namespace reprise::api {

/// A document as the routes list it. Without a `standing`, which takes a model, its members are null.
Json entry_json(const documents::Entry& entry, const std::optional<Standing>& standing);

}  // namespace reprise::api
