#pragma once

#include <cstddef>
#include <functional>
#include <optional>

#include "base/document_span.h"
#include "base/token.h"

// Which cached state survives when a document is deleted or replaced. RAM, the disk and the remote each walk
// their own structures, and all decide by these rules:
//
// 1. If another document has the same text (a twin), it inherits all of the state: heir_of().
// 2. Otherwise the new version inherits the prefix that it shares with the old one: inherited_part().
// 3. The rest is removed, unless another document needs it: is_kept_for().
// 4. Sequences that share only the document's first few tokens keep those: is_coincidental_match().
namespace reprise::cache {

/// The span that replaces the invalidated `span`: the twin's if there is one, or else the new version's.
DocumentSpan heir_of(const Invalidation& invalidation, DocumentSpan span);

struct InheritedPart {
    DocumentSpan heir;
    size_t end = 0;  ///< The position after the last inherited token.
};

/// The leading part of `tokens` that the new version inherits, if there is any. They belong to the
/// invalidated `span`, and the first of them is at position `from` of the sequence.
///
/// State depends on all earlier tokens. So unless `from` is the start of the span, `reaches_from(heir)` must
/// say whether the heir has inherited everything before it. Visit a document's tokens in order.
std::optional<InheritedPart> inherited_part(
    const Invalidation& invalidation, const DocumentSpan& span, size_t from, TokenSpan tokens,
    const std::function<bool(const DocumentSpan&)>& reaches_from = {});

/// Whether state that the invalidated `span` shares with `other` stays for the sake of `other`. A document
/// that begins later keeps nothing, since its state was computed on top of the removed text.
bool is_kept_for(const Invalidation& invalidation, const DocumentSpan& span, const DocumentSpan& other);

/// Whether a sequence that diverges from `span` at position `fork` only happens to start like the document,
/// and does not quote it.
inline bool is_coincidental_match(const DocumentSpan& span, size_t fork) {
    return fork <= span.coincidence_end();
}

}  // namespace reprise::cache
