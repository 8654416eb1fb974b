#include "app/document_lookup.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/log.h"
#include "cache/checkpoint_policy.h"

namespace reprise::app {
namespace {

/// The status of a document, from those of its sections.
CacheStatus sum_of(std::span<const CacheStatus> sections) {
    if (sections.empty()) return {};
    const auto all_are = [&](bool CacheStatus::* is_in_tier) {
        return std::ranges::any_of(sections, is_in_tier) &&
               std::ranges::all_of(sections,
                                   [&](const auto& one) { return one.*is_in_tier || one.needs_no_state(); });
    };
    CacheStatus sum{.sections = sections.size(),
                    .is_cached = std::ranges::all_of(sections, &CacheStatus::is_cached),
                    .is_in_ram = all_are(&CacheStatus::is_in_ram),
                    .is_on_disk = all_are(&CacheStatus::is_on_disk)};
    for (const CacheStatus& section : sections) {
        sum.tokens += section.tokens;
        sum.cached_tokens += section.cached_tokens;
        sum.state_bytes += section.state_bytes;
    }
    return sum;
}

}  // namespace

DocumentLookup::DocumentLookup(const LoadedModel& model, documents::DocumentStore& store, std::string tenant)
    : model_(model),
      store_(store),
      tenant_(std::move(tenant)),
      properties_(model.scheduler.properties()),
      root_(model.scheduler.root_key(tenant_).value_or(Key())),
      chat_identity_(model.prefixes.identity("chat")),
      completion_identity_(model.prefixes.identity("completion")) {}

std::vector<CacheStatus> DocumentLookup::statuses(std::span<const documents::DocumentInfo> infos,
                                                  const std::stop_token& stop) const {
    std::vector<cache::PagedPrompt> prompts;
    std::vector<size_t> starts{0};  // Of each document's prompts.
    for (const documents::DocumentInfo& info : infos) {
        if (stop.stop_requested()) return {};
        for (documents::Section& section : sections(info)) prompts.push_back(std::move(section.prompt));
        starts.push_back(prompts.size());
    }
    std::vector<CacheStatus> of_sections;
    for (const auto& [prompt, cached] : std::views::zip(prompts, model_.scheduler.probe(tenant_, prompts)))
        of_sections.push_back(judge(prompt.length, cached));
    std::vector<CacheStatus> statuses;
    for (const auto [first, last] : std::views::pairwise(starts))
        statuses.push_back(sum_of(std::span(of_sections).first(last).subspan(first)));
    return statuses;
}

std::vector<documents::Section> DocumentLookup::chat_sections(documents::DocumentInfo info,
                                                              std::string_view text) const {
    if (info.id.empty()) return paginate(model_.prefixes.of(text, "chat"));
    info.metadata.use = "chat";
    const std::vector<documents::Section> kept = find_kept(info);
    return kept.empty() ? tokenize(info, text) : kept;
}

CacheStatus DocumentLookup::status_of(const documents::Section& section) const {
    return judge(section.prompt.length, model_.scheduler.probe(tenant_, {&section.prompt, 1}).front());
}

CacheStatus DocumentLookup::status_of(TokenSpan prefix) const {
    return judge(prefix.size(), model_.scheduler.locate(tenant_, {&prefix, 1}).front());
}

void DocumentLookup::remember(const documents::DocumentInfo& info,
                              std::span<const DocumentPrefix> prefixes) const {
    const std::vector<documents::Section> paged = paginate(prefixes);
    store_.keep_tokens(tenant_, info, identity_of(info, suits_any_context(paged)), paged);
}

std::vector<documents::Section> DocumentLookup::sections(const documents::DocumentInfo& info) const try {
    if (std::vector<documents::Section> kept = find_kept(info); !kept.empty()) return kept;
    const documents::Document document = store_.get(tenant_, info.id);
    return tokenize(document.info, document.text);
} catch (const Error& failure) {
    // It was just deleted, or this model cannot tokenize it.
    log::debug("a document has no tokens: {}", failure.what());
    return {};
}

std::vector<documents::Section> DocumentLookup::tokenize(const documents::DocumentInfo& info,
                                                         std::string_view text) const {
    log::debug("tokenizing a document of {} bytes, to look it up in the cache", text.size());
    const std::vector<DocumentPrefix> prefixes = model_.prefixes.of(text, info.metadata.use);
    remember(info, prefixes);
    // The pages stay in memory only if the store cannot be written.
    const std::vector<documents::Section> kept = find_kept(info);
    return kept.empty() ? paginate(prefixes) : kept;
}

Key DocumentLookup::identity_of(const documents::DocumentInfo& info, bool for_any_context) const {
    const Key& prefix = info.metadata.use == "chat" ? chat_identity_ : completion_identity_;
    const size_t context = for_any_context ? 0 : properties_.context;
    return Hasher().value(prefix).value(root_).value(context).text(info.hash).finish();
}

/// A text that is well within the context is not tokenized again for another context that is as ample.
bool DocumentLookup::suits_any_context(std::span<const documents::Section> sections) const {
    return sections.size() == 1 && sections.front().prompt.length <= properties_.context / 2;
}

std::vector<documents::Section> DocumentLookup::find_kept(const documents::DocumentInfo& info) const {
    const std::vector<documents::Section> kept =
        store_.find_tokens(tenant_, info, identity_of(info, /*for_any_context=*/true));
    return suits_any_context(kept)
               ? kept
               : store_.find_tokens(tenant_, info, identity_of(info, /*for_any_context=*/false));
}

std::vector<documents::Section> DocumentLookup::paginate(std::span<const DocumentPrefix> prefixes) const {
    std::vector<documents::Section> paged;
    for (const DocumentPrefix& prefix : prefixes) {
        paged.push_back(
            {.begin = prefix.range.begin,
             .end = prefix.range.end,
             .prompt = cache::hold_pages(prefix.tokens.size(), cache::paginate(root_, prefix.tokens))});
    }
    return paged;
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
            .state_bytes = needed > 0 ? model_.scheduler.document_bytes(tokens) : 0,
            .is_cached = longest >= needed,
            .is_in_ram = needed > 0 && cached.ram >= needed,
            .is_on_disk = needed > 0 && cached.disk >= needed};
}

}  // namespace reprise::app
