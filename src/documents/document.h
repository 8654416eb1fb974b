#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace reprise::documents {

/// The source of a text that came from no file that could be named.
inline constexpr const char* kUpload = "upload";

/// What its user said of a document, beside the text.
struct DocumentMetadata {
    std::string use = "chat";  ///< Which prompts to prepare it for: "chat" or "completion".
    std::string filename;      ///< Of an uploaded file, as is the next.
    std::string purpose;

    /// The URL of its file, or kUpload. Empty if it was stored before sources were kept.
    std::string source;

    bool operator==(const DocumentMetadata&) const = default;
};

/// What is known of a document without reading its text.
struct DocumentInfo {
    std::string id;
    int64_t bytes = 0;
    int64_t created_at = 0;  ///< In Unix seconds.
    int64_t updated_at = 0;  ///< When the text last changed.
    std::string hash;        ///< The text's SHA-256, in hexadecimal.
    DocumentMetadata details;

    /// Rises with every change under this id, deletions included. Among servers, the highest wins.
    int64_t version = 0;

    /// Whether the remote has it, if there is one. If not, neither its text nor its state leaves this store.
    std::optional<bool> is_shared;

    int64_t fetched_at = 0;  ///< See DocumentSpan.
};

struct Document {
    DocumentInfo entry;
    std::string text;
};

/// How much a tenant has.
struct TenantTotals {
    std::string name;
    int64_t documents = 0;
    int64_t bytes = 0;
};

enum class Change : uint8_t { none, added, replaced };

/// Is shown what an id holds, or null, just before that is changed. It throws to prevent the change.
using Precondition = std::function<void(const DocumentInfo*)>;

}  // namespace reprise::documents
