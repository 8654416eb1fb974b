#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace reprise::documents {

/// The source of a document that did not come from a file with a URL.
inline constexpr const char* kUpload = "upload";

/// What the user supplied with a document, besides its text.
struct DocumentMetadata {
    std::string use = "chat";  ///< The kind of prompt to prefill it for: "chat" or "completion".
    std::string filename;      ///< This and `purpose` come with an uploaded file.
    std::string purpose;

    /// The URL of its file, or kUpload. Empty if it was stored under schema 2, which has no sources.
    std::string source;

    bool operator==(const DocumentMetadata&) const = default;
};

/// Everything about a document but its text.
struct DocumentInfo {
    std::string id;
    int64_t bytes = 0;
    int64_t created_at = 0;  ///< In Unix seconds.
    int64_t updated_at = 0;  ///< When the text last changed.
    std::string hash;        ///< The text's SHA-256, in hexadecimal.
    DocumentMetadata metadata;

    /// Increases with every change to this id, deletions included. Between servers, the highest wins.
    int64_t version = 0;

    /// Whether the remote has the document; absent if there is no remote. If false, neither its text nor its
    /// KV state leaves this store.
    std::optional<bool> is_shared;

    int64_t fetched_at = 0;  ///< See DocumentSpan.
};

struct Document {
    DocumentInfo info;
    std::string text;
};

/// A part of a tenant's documents, in order of id. By default it is all of them.
struct DocumentRange {
    std::string prefix;  ///< That each id starts with.
    std::string after;   ///< Only greater ids. No document need have this one.
    std::optional<size_t> limit;
};

/// The number and size of a tenant's documents.
struct TenantTotals {
    std::string name;
    int64_t documents = 0;
    int64_t bytes = 0;
};

enum class Change : uint8_t { none, added, replaced };

/// Is called just before a change, with the id's current document or null. It throws to prevent the change.
using Precondition = std::function<void(const DocumentInfo*)>;

}  // namespace reprise::documents
