#include "server/openai/text_tokens.h"

namespace reprise::server {

TextTokens::Span TextTokens::assign(size_t block, std::string_view delta) {
    // A parser holds little back, so a delta lies at or near the end.
    const size_t found = text_.rfind(delta);
    const size_t begin = found == std::string::npos ? offset_ : found;
    const size_t end = found == std::string::npos ? text_.size() : found + delta.size();
    const auto advance = [&] { offset_ += tokens_[next_++].text.size(); };

    // A token without text starts a character or a word that a later token completes, and goes with that.
    while (!blocks_.contains(block) && offset_ < begin && offset_ + tokens_[next_].text.size() <= begin)
        advance();
    const size_t first = next_;
    while (offset_ < end) advance();
    blocks_.try_emplace(block, first, first).first->second.end = next_;
    return tokens_.subspan(first, next_ - first);
}

TextTokens::Span TextTokens::of(size_t block) const {
    const auto found = blocks_.find(block);
    if (found == blocks_.end()) return {};
    return tokens_.subspan(found->second.begin, found->second.end - found->second.begin);
}

}  // namespace reprise::server
