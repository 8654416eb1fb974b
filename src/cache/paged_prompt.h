#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <vector>

#include "base/key.h"
#include "base/token.h"
#include "kv/page_layout.h"

namespace reprise::cache {

/// One page of a prompt. With its key, it can be looked up on the disk without the pages before it.
struct PromptPage {
    Key key{};                                    ///< The prefix hash of all earlier tokens.
    std::array<Token, kv::kPageTokens> tokens{};  ///< The last page is padded with zeros.

    bool operator==(const PromptPage&) const = default;
};

/// Cuts `tokens` into pages, with keys that are chained from `root`. See disk::PrefixHashes.
std::vector<PromptPage> paginate(const Key& root, TokenSpan tokens);

/// A prompt whose pages are read on demand, so that a look-up pays only for those that it needs.
struct PagedPrompt {
    size_t length = 0;

    /// Gives `count` pages from `first` on, or fewer if there are no more or they cannot be read. It does not
    /// throw, and any thread may call it.
    std::function<std::vector<PromptPage>(size_t first, size_t count)> read_pages;

    /// The first `count` tokens, or as many as can be read.
    [[nodiscard]] Tokens head(size_t count) const;
};

/// A prompt of `length` tokens, whose pages are held in memory.
PagedPrompt hold_pages(size_t length, std::vector<PromptPage> pages);

}  // namespace reprise::cache
