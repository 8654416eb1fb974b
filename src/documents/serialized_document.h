#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "documents/document.h"

// The format of a document in a remote. This is the user's data: later versions must still read it.
namespace reprise::documents {

struct SerializedDocument {
    std::string tenant;
    Document document;
};

/// `document` must have its original, which travels in the same object and so is replaced and deleted with
/// it.
std::vector<std::byte> pack(std::string_view tenant, const Document& document);

/// Nothing if `bytes` are damaged, or of a newer format.
std::optional<SerializedDocument> unpack(std::span<const std::byte> bytes);

}  // namespace reprise::documents
