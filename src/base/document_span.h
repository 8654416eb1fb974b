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

// What the cache knows of documents: enough to keep their state longest, and to remove it.
namespace reprise {

/// Stands for a tenant where its name would be too long, or should not be seen.
using TenantTag = std::array<std::byte, 8>;
TenantTag tag_of(std::string_view tenant);

/// Stands for a tenant's document in every version, and outlasts it without giving its id away.
struct DocumentName {
    TenantTag tenant{};
    std::array<std::byte, 16> id{};

    auto operator<=>(const DocumentName&) const = default;
};
DocumentName name_of(std::string_view tenant, std::string_view id);
std::string to_hex(const DocumentName& name);

/// The SHA-256 of a document's text.
Key digest_of_text(std::string_view text);

/// The name of a text that a request brought itself, which has no id.
DocumentName name_of_text(std::string_view tenant, const Key& digest);

/// The clock of versions.
int64_t unix_nanoseconds();

/// The tokens of a sequence that are a document's.
struct DocumentSpan {
    std::string id;
    DocumentName name;
    int64_t version = 0;
    size_t begin = 0;
    size_t end = 0;  ///< The sequence may stop short of it.

    /// If false, the request brought the text itself. Its state gets no protection, but is tracked so that it
    /// goes when a stored document of the same text is deleted. Its version is the time of that request.
    bool is_stored = true;

    bool is_private = false;  ///< Whether its state must stay out of the remote, as its text does.
    Key digest{};
    int64_t fetched_at = 0;  ///< A time before the request got the text.

    /// A sequence that leaves this one by here shares its start by chance, and one that leaves it later
    /// quotes the document. A text's last tokens vary with what follows, so they are never chance.
    [[nodiscard]] size_t chance_end() const {
        constexpr size_t kChanceTokens = 16;
        constexpr size_t kLastTokens = 3;
        return std::clamp(end - std::min(end, kLastTokens), begin, begin + kChanceTokens);
    }

    /// Whether both stand for one text in one place, so that a tier needs to note only one of them.
    [[nodiscard]] bool is_same_as(const DocumentSpan& other) const {
        return name == other.name && begin == other.begin && (version == other.version || !is_stored);
    }

    bool operator==(const DocumentSpan&) const = default;
};

/// Says that a document was deleted or replaced. The state of its earlier versions must go, with all that
/// was computed on top of it, except for tokens that another document has too.
struct Invalidation {
    std::string tenant;
    DocumentName name;
    int64_t version = 0;  ///< The first that is not retired.

    /// The new text, under some model. State that starts with the same tokens passes to the new version.
    Tokens successor;

    // One of these two is set, unless the old text is not known.
    std::optional<DocumentSpan> twin;  ///< A document that still has that text. All the state passes to it.
    std::optional<DocumentName> text;  ///< The text's own name, if no document has it any more.

    /// A time after the change. A request that fetches a covered version later on has it from a restored
    /// backup, and may cache it.
    int64_t heard_at = std::numeric_limits<int64_t>::max();

    [[nodiscard]] bool covers(const DocumentSpan& span) const {
        return (span.name == name || span.name == text) && span.version < version;
    }

    /// Whether the span's request has a text that is gone, and so must cache nothing more.
    [[nodiscard]] bool overtakes(const DocumentSpan& span) const {
        return covers(span) && span.fetched_at < heard_at;
    }
};

/// Says that state which starts like `tokens` is a stored document's, whichever request computed it.
struct DocumentClaim {
    std::string tenant;
    Tokens tokens;  ///< Up to the document's end.
    DocumentSpan span;

    /// The part of `sequence` that quotes the document, unless there is none or it is among the `known`.
    [[nodiscard]] std::optional<DocumentSpan> part_of(TokenSpan sequence,
                                                      std::span<const DocumentSpan> known) const;
};

}  // namespace reprise
