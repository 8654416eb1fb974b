#include "cache/inheritance.h"

#include <algorithm>
#include <utility>

namespace reprise::cache {

DocumentSpan heir_of(const Invalidation& invalidation, DocumentSpan span) {
    if (invalidation.twin) {
        DocumentSpan heir = *invalidation.twin;
        heir.begin = span.begin;
        heir.end = span.end;
        return heir;
    }
    span.name = invalidation.name;
    span.is_stored = true;
    span.version = invalidation.version;
    span.end = span.begin + invalidation.successor.size();
    return span;
}

std::optional<InheritedPart> inherited_part(const Invalidation& invalidation, const DocumentSpan& span,
                                            size_t from, TokenSpan tokens,
                                            const std::function<bool(const DocumentSpan&)>& reaches_from) {
    const TokenSpan successor = invalidation.successor;
    const size_t count =
        common_prefix(successor.subspan(std::min(from - span.begin, successor.size())), tokens);
    if (count == 0) return std::nullopt;
    DocumentSpan heir = heir_of(invalidation, span);
    if (from > span.begin && !reaches_from(heir)) return std::nullopt;
    return InheritedPart{.heir = std::move(heir), .end = from + count};
}

bool is_kept_for(const Invalidation& invalidation, const DocumentSpan& span, const DocumentSpan& other) {
    return other.is_stored && !invalidation.covers(other) && other.begin <= span.begin;
}

}  // namespace reprise::cache
