#pragma once

#include <algorithm>
#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/key.h"
#include "base/token.h"

// What the prefix cache knows about documents: enough to evict their state last, and to delete it.
namespace reprise {

/// A short hash of a tenant's name, for where the name is too long or should not be visible.
using TenantTag = std::array<std::byte, 8>;
TenantTag tag_of(std::string_view tenant);

/// Identifies a tenant's document across its versions. It is a hash, so it can be kept after the document is
/// deleted without revealing the id.
struct DocumentName {
    TenantTag tenant{};
    std::array<std::byte, 16> id{};

    auto operator<=>(const DocumentName&) const = default;
};
DocumentName name_of(std::string_view tenant, std::string_view id);
std::string to_hex(const DocumentName& name);

/// The SHA-256 of a document's text.
Key digest_of_text(std::string_view text);

/// The name of an inline document: a text that came with a request and has no id.
DocumentName name_of_text(std::string_view tenant, const Key& digest);

/// The wall-clock time, from which document versions are taken.
int64_t unix_nanoseconds();

/// The range of tokens that a document occupies in a sequence.
struct DocumentSpan {
    std::string id;
    DocumentName name;
    int64_t version = 0;
    size_t begin = 0;
    size_t end = 0;  ///< The sequence may be shorter than this.

    /// False for an inline document. Its state is evicted like any other, but is tracked so that it is
    /// removed when a stored document with the same text is deleted. Its version is the time of the request.
    bool is_stored = true;

    bool is_private = false;  ///< If so, neither its text nor its state goes to the remote cache.
    Key digest{};
    int64_t fetched_at = 0;  ///< A time before the request fetched the text.

    /// A sequence that diverges at or before this position shares the document's first tokens by coincidence.
    /// One that diverges later quotes the document. The last tokens of a text depend on what follows it, so a
    /// match that reaches them always counts as a quotation.
    [[nodiscard]] size_t coincidence_end() const {
        constexpr size_t kCoincidenceTokens = 16;
        constexpr size_t kLastTokens = 3;
        return std::clamp(end - std::min(end, kLastTokens), begin, begin + kCoincidenceTokens);
    }

    /// Whether both are the same text at the same position, so that a tier needs to track only one.
    [[nodiscard]] bool is_same_as(const DocumentSpan& other) const {
        return name == other.name && begin == other.begin && (version == other.version || !is_stored);
    }

    bool operator==(const DocumentSpan&) const = default;
};

/// Announces that a document was deleted or replaced. The cached state of its earlier versions must be
/// removed, along with all state computed after it, except for tokens that another document shares.
struct Invalidation {
    std::string tenant;
    DocumentName name;
    int64_t version = 0;  ///< The first version that stays valid.

    /// The new version's tokens, from some model's tokenizer. The new version inherits the cached state of
    /// the prefix that it shares with the old one.
    Tokens successor;

    // Exactly one of these two is set, unless the old text is unknown.
    std::optional<DocumentSpan> twin;  ///< Another document with that text. It inherits all state.
    std::optional<DocumentName> text;  ///< The old text's inline name, if no document has it now.

    /// When this process learned of the change. An old version that is fetched after that came from a
    /// restored backup, and may be cached.
    int64_t observed_at = std::numeric_limits<int64_t>::max();

    [[nodiscard]] bool covers(const DocumentSpan& span) const {
        return (span.name == name || span.name == text) && span.version < version;
    }

    /// Whether this happened after the span's request fetched the text. That request must cache nothing more.
    [[nodiscard]] bool overtakes(const DocumentSpan& span) const {
        return covers(span) && span.fetched_at < observed_at;
    }
};

/// Assigns cached state that starts with `tokens` to a stored document, whichever request computed it.
struct DocumentClaim {
    std::string tenant;
    Tokens tokens;  ///< Up to the document's end.
    DocumentSpan span;

    /// The span of `sequence` that quotes the document. Nothing if there is none, or it is already `known`.
    [[nodiscard]] std::optional<DocumentSpan> part_of(TokenSpan sequence,
                                                      std::span<const DocumentSpan> known) const;
};

}  // namespace reprise
