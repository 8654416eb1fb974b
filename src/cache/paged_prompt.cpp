#include "cache/paged_prompt.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/os/mapped_memory.h"
#include "cache/disk/record.h"

namespace reprise::cache {

std::vector<PromptPage> paginate(const Key& root, TokenSpan tokens) {
    std::vector<PromptPage> pages;
    Key key = root;
    for (const TokenSpan part : tokens | std::views::chunk(kv::kPageTokens)) {
        std::ranges::copy(part, pages.emplace_back(key).tokens.begin());
        key = disk::PrefixHashes(key, part).at(part.size());
    }
    return pages;
}

Tokens PagedPrompt::head(size_t count) const {
    count = std::min(count, length);
    Tokens tokens;
    for (const PromptPage& page : read_pages(0, divide_up(count, kv::kPageTokens)))
        tokens.append_range(page.tokens);
    tokens.resize(std::min(count, tokens.size()));
    return tokens;
}

PagedPrompt hold_pages(size_t length, std::vector<PromptPage> pages) {
    return {.length = length, .read_pages = [pages = std::move(pages)](size_t first, size_t count) {
                return std::vector(std::from_range,
                                   pages | std::views::drop(first) | std::views::take(count));
            }};
}

}  // namespace reprise::cache
