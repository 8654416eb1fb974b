#include "model/vocabulary/token_windows.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/utf8.h"

namespace reprise::model {
namespace {

constexpr size_t kOverlapBytes = 8192;
/// The tokens of a run of one character depend on where the window starts. Shifting the start by at most this
/// many bytes aligns it with the previous window.
constexpr size_t kMaxShift = 1024;

[[noreturn]] void refuse_run(size_t at) {
    throw Error(
        ErrorKind::invalid,
        fmt::format("the text has too long a run of like characters near its byte {}: shorten it", at));
}

size_t character_start(std::string_view text, size_t at) {
    return at - utf8::unfinished_tail(text.substr(0, at));
}

}  // namespace

Tokens tokenize_in_windows(std::string_view text, const std::function<Tokens(std::string_view)>& tokenize) {
    const auto window_end = [&](size_t begin) {
        return text.size() - begin <= kMaxWindowBytes ? text.size()
                                                      : character_start(text, begin + kMaxWindowBytes);
    };
    size_t end = window_end(0);
    Tokens tokens = tokenize(text.substr(0, end));
    tokens.reserve(text.size());  // Untouched capacity takes no memory, while growing would hold two copies.

    // The overlap is tokenized alone as well. Its first quarter may differ from the window before, which
    // knows what precedes it, and its last quarter from the window after.
    const auto join_from = [&](size_t begin) {
        const Tokens overlap = tokenize(text.substr(begin, end - begin));
        const size_t middle = overlap.size() / 2;
        const TokenSpan head = TokenSpan(overlap).first(middle + middle / 2);
        const TokenSpan tail = TokenSpan(overlap).subspan(middle - middle / 2);
        if (!std::ranges::equal(TokenSpan(tokens).last(std::min(tail.size(), tokens.size())), tail))
            return false;
        const Tokens next = tokenize(text.substr(begin, window_end(begin) - begin));
        if (!std::ranges::equal(TokenSpan(next).first(std::min(head.size(), next.size())), head))
            refuse_run(begin);
        tokens.resize(tokens.size() - (overlap.size() - middle));
        tokens.append_range(TokenSpan(next).subspan(middle));
        end = window_end(begin);
        return true;
    };
    while (end < text.size()) {
        for (size_t shift = 0; !join_from(character_start(text, end - kOverlapBytes - shift)); ++shift) {
            if (shift == kMaxShift) refuse_run(end);
        }
    }
    return tokens;
}

}  // namespace reprise::model
