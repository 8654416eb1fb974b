#include "base/document_span.h"

#include <chrono>
#include <span>

#include "base/key.h"

namespace reprise {
namespace {

template <class Array>
Array start_of(const Key& key) {
    Array start{};
    std::copy_n(key.begin(), start.size(), start.begin());
    return start;
}

}  // namespace

// Stores and remotes hold these hashes, so they must never change.

TenantTag tag_of(std::string_view tenant) {
    return start_of<TenantTag>(Hasher().text("tenant").text(tenant).finish());
}

DocumentName name_of(std::string_view tenant, std::string_view id) {
    return {.tenant = tag_of(tenant),
            .id = start_of<decltype(DocumentName::id)>(Hasher().text(tenant).text(id).finish())};
}

Key digest_of_text(std::string_view text) {
    return Hasher().bytes(std::as_bytes(std::span(text))).finish();
}

// No id has a control character, so no stored document has such a name.
DocumentName name_of_text(std::string_view tenant, const Key& digest) {
    return name_of(tenant, '\n' + to_hex(digest));
}

int64_t unix_nanoseconds() {
    const auto now = std::chrono::system_clock::now().time_since_epoch();
    return std::chrono::duration_cast<std::chrono::nanoseconds>(now).count();
}

std::string to_hex(const DocumentName& name) {
    return to_hex(std::as_bytes(std::span(&name, 1)));
}

std::optional<DocumentSpan> DocumentClaim::part_of(TokenSpan sequence,
                                                   std::span<const DocumentSpan> known) const {
    DocumentSpan part = span;
    part.end = common_prefix(sequence, tokens);
    const auto is_part = [&](const DocumentSpan& other) { return other.is_same_as(part); };
    if (part.end <= span.chance_end() || std::ranges::any_of(known, is_part)) return std::nullopt;
    return part;
}

}  // namespace reprise
