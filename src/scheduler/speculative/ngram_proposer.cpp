#include "scheduler/speculative/ngram_proposer.h"

#include <algorithm>

namespace reprise::scheduler {
namespace {

/// A longer match than this is no better a sign, and measuring all of it would take quadratic time.
constexpr size_t kConvincing = 64;

}  // namespace

// One pass over the text costs far less than attention over it, so there is no index to keep.
Tokens look_up(TokenSpan text, const NgramOptions& lookup, size_t count) {
    const size_t enough = std::max(lookup.match, kConvincing);
    size_t best_end = 0;
    size_t best_length = 0;
    size_t hits = 0;
    for (size_t end = text.size(); end-- > lookup.match && (best_length < enough || hits < lookup.hits);) {
        size_t length = 0;
        while (length < std::min(end, enough) && text[end - 1 - length] == text[text.size() - 1 - length])
            ++length;
        if (length < lookup.match) continue;
        ++hits;
        if (length <= best_length) continue;
        best_end = end;
        best_length = length;
    }
    if (hits < lookup.hits) return {};
    const TokenSpan period = text.subspan(best_end);
    Tokens guess(count);
    for (size_t i = 0; i < count; ++i) guess[i] = period[i % period.size()];
    return guess;
}

}  // namespace reprise::scheduler
