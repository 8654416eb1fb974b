#include "base/document_span.h"

#include <chrono>
#include <span>

#include "base/key.h"
#include "base/os/env.h"

namespace reprise {
namespace {

template <class Array>
Array truncated(const Key& key) {
    Array start{};
    std::copy_n(key.begin(), start.size(), start.begin());
    return start;
}

}  // namespace

// These hashes are stored on disk and in remote caches, so they must never change.

TenantTag tag_of(std::string_view tenant) {
    return truncated<TenantTag>(Hasher().text("tenant").text(tenant).finish());
}

DocumentName name_of(std::string_view tenant, std::string_view id) {
    return {.tenant = tag_of(tenant),
            .id = truncated<decltype(DocumentName::id)>(Hasher().text(tenant).text(id).finish())};
}

Key digest_of_text(std::string_view text) {
    return Hasher().bytes(std::as_bytes(std::span(text))).finish();
}

// Ids contain no control characters, so this cannot collide with the name of a stored document.
DocumentName name_of_text(std::string_view tenant, const Key& digest) {
    return name_of(tenant, '\n' + to_hex(digest));
}

int64_t unix_nanoseconds() {
    const auto now = Env::system().wall_time().time_since_epoch();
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
    if (part.end <= span.coincidence_end() || std::ranges::any_of(known, is_part)) return std::nullopt;
    return part;
}

}  // namespace reprise
