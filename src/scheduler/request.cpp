#include "scheduler/request.h"

#include <algorithm>
#include <ranges>

namespace reprise::scheduler {

std::vector<DocumentSpan> document_spans(const Request& request, size_t count) {
    std::vector<DocumentSpan> spans;
    for (const Request::Document& document : request.documents) {
        const bool is_stored = !document.id.empty();
        if ((!is_stored && !document.digest) || document.begin >= std::min(document.end, count)) continue;
        const Key digest = document.digest.value_or(Key());
        spans.push_back(
            {.id = document.id,
             .name = is_stored ? name_of(request.tenant, document.id) : name_of_text(request.tenant, digest),
             .version = is_stored ? document.version : document.fetched_at,
             .begin = document.begin,
             .end = document.end,
             .is_stored = is_stored,
             .is_private = document.is_private,
             .digest = digest,
             .fetched_at = document.fetched_at});
    }
    return spans;
}

Request::Document document_of(const DocumentSpan& span) {
    return {.id = span.id,
            .end = span.end,
            .begin = span.begin,
            .version = span.version,
            .digest = span.digest,
            .fetched_at = span.fetched_at,
            .is_private = span.is_private};
}

std::vector<size_t> document_ends(const Request& request) {
    return {std::from_range, request.documents | std::views::transform(&Request::Document::end)};
}

}  // namespace reprise::scheduler
