#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace reprise::documents {

/// The source of a document that did not come from a file with a URL.
inline constexpr const char* kUpload = "upload";

/// The file that a document's text was extracted from: its original. All empty if the text came as it is, or
/// was stored before originals were kept.
struct FileInfo {
    std::string hash;  ///< Its SHA-256, in hexadecimal.
    int64_t bytes = 0;

    // What it takes to read the file again: see FileHints.
    std::string name;
    std::string media_type;  ///< As detected, with any parameters that the client declared.
    std::string encoding;

    int64_t extractor = 0;             ///< The kExtractorRevision that read it.
    std::vector<size_t> page_starts;   ///< Byte offsets into the text. Empty if the file has no pages.
    std::vector<size_t> unread_pages;  ///< Scans that gave no text, counted from 1.

    bool operator==(const FileInfo&) const = default;
};

/// What came with a document, besides its text.
struct DocumentMetadata {
    std::string use = "chat";  ///< The kind of prompt to prefill it for: "chat" or "completion".
    std::string filename;      ///< This and `purpose` come with an uploaded file.
    std::string purpose;

    /// The URL of its file, or kUpload. Empty if it was stored under schema 2, which has no sources.
    std::string source;

    FileInfo file;

    int64_t expires_at = 0;  ///< When it is to be deleted, in Unix seconds. Zero is never.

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

    /// Whether it has an original that differs from its text.
    [[nodiscard]] bool has_original() const {
        return !metadata.file.hash.empty() && metadata.file.hash != hash;
    }
};

/// An upload's filename, or else the id.
inline const std::string& shown_name(const DocumentInfo& info) {
    return info.metadata.filename.empty() ? info.id : info.metadata.filename;
}

/// The page, counted from 1, that holds this byte of the text. Nothing if the document has no pages.
inline std::optional<size_t> page_at(const DocumentInfo& info, size_t byte_offset) {
    const std::vector<size_t>& starts = info.metadata.file.page_starts;
    if (starts.empty()) return std::nullopt;
    return std::max(std::ranges::upper_bound(starts, byte_offset) - starts.begin(), ptrdiff_t{1});
}

struct Document {
    DocumentInfo info;
    std::string text;
    std::string original;  ///< Only if `info.has_original()`, and only from the calls that say so.
};

/// A part of a tenant's documents, in order of id. By default it is all of them.
struct DocumentRange {
    std::string prefix;  ///< That each id starts with.
    std::string after;   ///< Only greater ids. No document need have this one.
    std::optional<size_t> limit;
    std::vector<std::string> patterns;  ///< Ids or globs, of which each id matches one. Empty for any id.
};

/// The number and size of a tenant's documents.
struct TenantTotals {
    std::string name;
    int64_t documents = 0;
    int64_t bytes = 0;
};

struct ExpiredDocument {
    std::string tenant;
    std::string id;
    int64_t version = 0;
};

enum class Change : uint8_t { none, added, replaced };

/// Is called just before a change, with the id's current document or null. It throws to prevent the change.
using Precondition = std::function<void(const DocumentInfo*)>;

}  // namespace reprise::documents
