#pragma once

#include "base/document_span.h"
#include "cache/disk/folder.h"

namespace reprise::store {

/// Carries out a retirement in the folder, under every model, in one transaction. A record that other
/// sequences share in part is cut short. Returns whether the retirement was news to the index.
bool purge(const Folder& folder, Index& index, const Retirement& retirement);

}  // namespace reprise::store
