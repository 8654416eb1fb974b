#pragma once

#include <algorithm>
#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "core/token.h"

// What the cache knows of stored documents: enough to keep their state longest, and to remove it.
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

/// The tokens of a sequence that are a stored document's.
struct DocumentSpan {
    std::string id;
    DocumentName name;
    int64_t version = 0;
    size_t begin = 0;
    size_t end = 0;  ///< The sequence may stop short of it.

    /// A sequence that leaves this one by here shares its start by chance, and one that leaves it later
    /// quotes the document. A text's last tokens vary with what follows, so they are never chance.
    [[nodiscard]] size_t chance_end() const {
        constexpr size_t kChanceTokens = 16;
        constexpr size_t kLastTokens = 3;
        return std::clamp(end - std::min(end, kLastTokens), begin, begin + kChanceTokens);
    }

    bool operator==(const DocumentSpan&) const = default;
};

/// Says that a document was deleted or replaced. The state of its earlier versions must go, with all that
/// was computed on top of it, except for tokens that another document has too.
struct Retirement {
    std::string tenant;
    DocumentName name;
    int64_t version = 0;  ///< The first that is not retired.

    /// The new text, under some model. State that starts with the same tokens passes to the new version.
    Tokens successor;

    [[nodiscard]] bool covers(const DocumentSpan& span) const {
        return span.name == name && span.version < version;
    }

    /// How many of `tokens` the successor has too, from its token `offset` on.
    [[nodiscard]] size_t inherited(size_t offset, TokenSpan tokens) const {
        return common_prefix(TokenSpan(successor).subspan(std::min(offset, successor.size())), tokens);
    }

    /// What `span` becomes, as far as it is inherited.
    [[nodiscard]] DocumentSpan heir_of(DocumentSpan span) const {
        span.version = version;
        span.end = span.begin + successor.size();
        return span;
    }
};

}  // namespace reprise
