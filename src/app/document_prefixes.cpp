#include "app/document_prefixes.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <ranges>

#include "app/context_limit.h"
#include "base/strings.h"
#include "cache/checkpoint_policy.h"
#include "chat/prompt.h"

namespace reprise::app {
namespace {

constexpr size_t kMaxKnownTokens = size_t{4} << 20U;

size_t document_end(const chat::Prompt& prompt) {
    return prompt.documents.empty() ? 0 : prompt.documents.front().end;
}

std::string key_of(const documents::DocumentInfo& info, const std::string& preamble) {
    return fmt::format("{} {} {}", info.hash, info.metadata.use, std::hash<std::string>()(preamble));
}

}  // namespace

void stamp_version(scheduler::Request::Document& document, const documents::DocumentInfo& info) {
    document.version = info.version;
    document.digest = from_hex<Key>(info.hash);
    document.fetched_at = info.fetched_at;
    document.is_private = info.is_shared == false;
}

scheduler::Request DocumentPrefixes::prefill_request(const std::string& tenant,
                                                     const chat::PromptDocument& document,
                                                     const std::string& use) const try {
    const size_t context = scheduler_.properties().context;
    require_room(model_.vocabulary(), {{document.text}}, context);
    chat::Prompt prompt = chat::tokenize(model_.vocabulary(), render(document, use));
    if (prompt.tokens.size() >= context) throw ContextOverflow(prompt.tokens.size(), context);
    const size_t end = document_end(prompt);
    const size_t begin = prompt.documents.empty() ? 0 : prompt.documents.front().begin;
    prompt.tokens.resize(end);
    return {.prompt = std::move(prompt.tokens),
            .tenant = tenant,
            .max_tokens = 0,
            .documents = {{.id = document.id, .end = end, .begin = begin}}};
} catch (const ContextOverflow& overflow) {
    throw with_advice(overflow, model_);
}

scheduler::Request DocumentPrefixes::prefill_request(const std::string& tenant,
                                                     const documents::Document& document,
                                                     const std::string& use) const {
    scheduler::Request request =
        prefill_request(tenant, chat::PromptDocument{.id = document.info.id, .text = document.text}, use);
    stamp_version(request.documents.front(), document.info);
    return request;
}

std::string DocumentPrefixes::preamble() const try {
    const chat::Rendering sample = render({.text = "."}, "chat");
    return sample.text.substr(0, sample.documents.empty() ? 0 : sample.documents.front().end);
} catch (const Error&) {
    return {};  // Without a usable template there are only the prefixes for completion, which never change.
}

std::vector<CacheStatus> DocumentPrefixes::cache_statuses(
    documents::DocumentStore& store, const std::string& tenant,
    std::span<const documents::DocumentInfo> infos) const {
    const std::string current = preamble();
    std::vector<SharedTokens> prefixes;
    std::vector<TokenSpan> spans;
    for (const documents::DocumentInfo& info : infos)
        spans.emplace_back(*prefixes.emplace_back(tokens_of(store, tenant, info, current)));

    std::vector<CacheStatus> statuses;
    for (const scheduler::CachedLength& cached : scheduler_.locate(tenant, spans)) {
        const size_t tokens = spans[statuses.size()].size();
        const size_t enough = std::max(cache::document_checkpoint(tokens), 1UZ);
        statuses.push_back({.tokens = tokens,
                            .cached_tokens = std::max(cached.ram, cached.disk),
                            .is_in_ram = cached.ram >= enough,
                            .is_on_disk = cached.disk >= enough});
    }
    return statuses;
}

void DocumentPrefixes::remember(const documents::DocumentInfo& info, const std::string& preamble,
                                TokenSpan prefix) const {
    insert(key_of(info, preamble), std::make_shared<const Tokens>(std::from_range, prefix));
}

/// Renders an empty question about the document.
chat::Rendering DocumentPrefixes::render(const chat::PromptDocument& document, const std::string& use) const {
    if (use != "chat") return chat::render_completion("", {&document, 1});
    return chat::render_chat(
        chat_template_,
        {.messages = {{.role = chat::Role::user}}, .documents = {document}, .variables = variables_});
}

DocumentPrefixes::SharedTokens DocumentPrefixes::tokens_of(documents::DocumentStore& store,
                                                           const std::string& tenant,
                                                           const documents::DocumentInfo& info,
                                                           const std::string& preamble) const {
    {
        const std::scoped_lock lock(mutex_);
        if (const auto found = known_.find(key_of(info, preamble)); found != known_.end())
            return found->second;
    }
    try {
        const auto [stored, text] = store.get(tenant, info.id);
        const chat::Prompt prompt =
            chat::tokenize(model_.vocabulary(), render({.text = text}, stored.metadata.use));
        SharedTokens prefix = std::make_shared<const Tokens>(
            std::from_range, TokenSpan(prompt.tokens).first(document_end(prompt)));
        insert(key_of(stored, preamble), prefix);
        return prefix;
    } catch (const Error&) {
        return std::make_shared<const Tokens>();  // It was just deleted, or this model cannot tokenize it.
    }
}

void DocumentPrefixes::insert(const std::string& key, const SharedTokens& prefix) const {
    const std::scoped_lock lock(mutex_);
    if (known_.contains(key)) return;
    if (known_tokens_ + prefix->size() > kMaxKnownTokens) {
        known_.clear();
        known_tokens_ = 0;
    }
    known_tokens_ += prefix->size();
    known_[key] = prefix;
}

}  // namespace reprise::app
