#include "app/document_lookup.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <utility>

#include "app/context_limit.h"
#include "base/log.h"
#include "cache/checkpoint_policy.h"

namespace reprise::app {

DocumentLookup::DocumentLookup(const LoadedModel& model, documents::DocumentStore& store, std::string tenant)
    : model_(model),
      store_(store),
      tenant_(std::move(tenant)),
      properties_(model.scheduler.properties()),
      root_(model.scheduler.root_key(tenant_).value_or(Key())),
      chat_identity_(model.prefixes.identity("chat")),
      completion_identity_(model.prefixes.identity("completion")) {}

std::vector<CacheStatus> DocumentLookup::statuses(std::span<const documents::DocumentInfo> infos,
                                                  Oversized oversized, const std::stop_token& stop) const {
    std::vector<cache::PagedPrompt> prompts;
    for (const documents::DocumentInfo& info : infos) {
        if (stop.stop_requested()) return {};
        prompts.push_back(prompt_of(info, oversized));
    }
    std::vector<CacheStatus> statuses;
    for (const auto& [prompt, cached] : std::views::zip(prompts, model_.scheduler.probe(tenant_, prompts)))
        statuses.push_back(judge(prompt.length, cached));
    return statuses;
}

CacheStatus DocumentLookup::status_of(TokenSpan prefix) const {
    return judge(prefix.size(), model_.scheduler.locate(tenant_, {&prefix, 1}).front());
}

void DocumentLookup::remember(const documents::DocumentInfo& info, TokenSpan prefix) const {
    store_.keep_tokens(tenant_, info, identity_of(info), prefix.size(), cache::paginate(root_, prefix));
}

Key DocumentLookup::identity_of(const documents::DocumentInfo& info) const {
    const Key& prefix = info.metadata.use == "chat" ? chat_identity_ : completion_identity_;
    return Hasher().value(prefix).value(root_).text(info.hash).finish();
}

cache::PagedPrompt DocumentLookup::prompt_of(const documents::DocumentInfo& info, Oversized oversized) const {
    if (std::optional<cache::PagedPrompt> kept = store_.find_tokens(tenant_, info, identity_of(info))) {
        // A text that was only counted, under a smaller context, needs its pages now.
        if (kept->length >= properties_.context || kept->length == 0 || !kept->read_pages(0, 1).empty())
            return *std::move(kept);
    }
    try {
        return tokenize(info.id, oversized);
    } catch (const Error& failure) {
        // It was just deleted, or this model cannot tokenize it.
        log::debug("a document has no tokens: {}", failure.what());
        return cache::hold_pages(0, {});
    }
}

cache::PagedPrompt DocumentLookup::tokenize(const std::string& id, Oversized oversized) const {
    const auto [info, text, original] = store_.get(tenant_, id);
    const std::optional<size_t> excess =
        estimate_excess(model_.model.vocabulary(), {{std::string_view(text)}}, properties_.context);
    if (excess && oversized == Oversized::estimate) return cache::hold_pages(*excess, {});

    log::debug("tokenizing a document of {} bytes, to look it up in the cache", text.size());
    const Tokens tokens = excess ? Tokens() : model_.prefixes.tokenize(text, info.metadata.use);
    const size_t length = excess ? model_.prefixes.count_tokens(text, info.metadata.use) : tokens.size();
    std::vector<cache::PromptPage> pages = cache::paginate(root_, tokens);
    store_.keep_tokens(tenant_, info, identity_of(info), length, pages);
    // The pages stay in memory only if the store cannot be written.
    std::optional<cache::PagedPrompt> kept = store_.find_tokens(tenant_, info, identity_of(info));
    return kept ? *std::move(kept) : cache::hold_pages(length, std::move(pages));
}

/// A tier need not hold a document's last tokens, which a question may change, nor those after the last line
/// of the prefix grid, which are never cached.
CacheStatus DocumentLookup::judge(size_t tokens, const scheduler::CachedLength& cached) const {
    if (tokens == 0) return {};
    const size_t grid = std::max(properties_.prefix_grid, 1UZ);
    const size_t needed = std::max(cache::document_checkpoint(tokens), 1UZ) / grid * grid;
    const size_t longest = std::max(cached.ram, cached.disk) / grid * grid;
    return {.tokens = tokens,
            .cached_tokens = longest,
            .is_cached = longest >= needed,
            .is_in_ram = needed > 0 && cached.ram >= needed,
            .is_on_disk = needed > 0 && cached.disk >= needed};
}

}  // namespace reprise::app
