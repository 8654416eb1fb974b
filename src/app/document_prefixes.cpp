#include "app/document_prefixes.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <ranges>

#include "base/hex.h"
#include "cache/checkpoint_policy.h"
#include "chat/prompt.h"
#include "server/fields/limits.h"

namespace reprise::server {
namespace {

constexpr size_t kMaxKnownTokens = size_t{4} << 20U;

/// An empty question about the document.
chat::Rendering render(const Backend& backend, const chat::PromptDocument& document, const std::string& use) {
    if (use != "chat") return chat::render_completion("", {&document, 1});
    return chat::render_chat(backend.chat_template, {.messages = {{.role = chat::Role::user}},
                                                     .documents = {document},
                                                     .variables = backend.defaults.template_variables});
}

size_t document_end(const chat::Prompt& prompt) {
    return prompt.documents.empty() ? 0 : prompt.documents.front().end;
}

std::string key_of(const documents::DocumentInfo& entry, const std::string& edition) {
    return fmt::format("{} {} {}", entry.hash, entry.details.use, std::hash<std::string>()(edition));
}

}  // namespace

void stamp_version(scheduler::Request::Document& document, const documents::DocumentInfo& entry) {
    document.version = entry.version;
    document.digest = from_hex<Key>(entry.hash);
    document.fetched_at = entry.fetched_at;
    document.is_private = entry.is_shared == false;
}

scheduler::Request DocumentPrefixes::reading(const Backend& backend, const std::string& tenant,
                                             const chat::PromptDocument& document, const std::string& use) {
    const size_t context = backend.scheduler.properties().context;
    require_room(backend.model.vocabulary(), {{document.text}}, context);
    chat::Prompt prompt = chat::tokenize(backend.model.vocabulary(), render(backend, document, use));
    if (prompt.tokens.size() >= context) throw ContextOverflow(prompt.tokens.size(), context);
    const size_t end = document_end(prompt);
    const size_t begin = prompt.documents.empty() ? 0 : prompt.documents.front().begin;
    prompt.tokens.resize(end);
    return {.prompt = std::move(prompt.tokens),
            .tenant = tenant,
            .max_tokens = 0,
            .documents = {{.id = document.id, .end = end, .begin = begin}}};
}

scheduler::Request DocumentPrefixes::reading(const Backend& backend, const std::string& tenant,
                                             const documents::Document& document, const std::string& use) {
    scheduler::Request request =
        reading(backend, tenant, chat::PromptDocument{.id = document.entry.id, .text = document.text}, use);
    stamp_version(request.documents.front(), document.entry);
    return request;
}

std::string DocumentPrefixes::edition(const Backend& backend) try {
    const chat::Rendering sample = render(backend, {.text = "."}, "chat");
    return sample.text.substr(0, sample.documents.empty() ? 0 : sample.documents.front().end);
} catch (const Error&) {
    return {};  // Without a usable template there are only the prefixes for completion, which never change.
}

std::vector<CacheStatus> DocumentPrefixes::cache_statuses(const Backend& backend, const std::string& tenant,
                                                          std::span<const documents::DocumentInfo> entries) {
    const std::string current = edition(backend);
    std::vector<std::shared_ptr<const Tokens>> prefixes;
    std::vector<TokenSpan> spans;
    for (const documents::DocumentInfo& entry : entries)
        spans.emplace_back(*prefixes.emplace_back(tokens_of(backend, tenant, entry, current)));

    std::vector<CacheStatus> found;
    for (const scheduler::CachedLength& held : backend.scheduler.locate(tenant, spans)) {
        const size_t tokens = spans[found.size()].size();
        const size_t enough = std::max(cache::document_checkpoint(tokens), 1UZ);
        found.push_back({.tokens = tokens,
                         .cached_tokens = std::max(held.ram, held.disk),
                         .is_in_ram = held.ram >= enough,
                         .is_on_disk = held.disk >= enough});
    }
    return found;
}

std::shared_ptr<const Tokens> DocumentPrefixes::remember(const documents::DocumentInfo& entry,
                                                         const std::string& edition, TokenSpan prefix) {
    const std::scoped_lock lock(mutex_);
    const std::string key = key_of(entry, edition);
    if (const auto found = known_.find(key); found != known_.end()) return found->second;
    if (known_tokens_ + prefix.size() > kMaxKnownTokens) {
        known_.clear();
        known_tokens_ = 0;
    }
    known_tokens_ += prefix.size();
    return known_[key] = std::make_shared<const Tokens>(std::from_range, prefix);
}

std::shared_ptr<const Tokens> DocumentPrefixes::tokens_of(const Backend& backend, const std::string& tenant,
                                                          const documents::DocumentInfo& entry,
                                                          const std::string& edition) {
    {
        const std::scoped_lock lock(mutex_);
        if (const auto found = known_.find(key_of(entry, edition)); found != known_.end())
            return found->second;
    }
    try {
        const auto [stored, text] = backend.documents.get(tenant, entry.id);
        const chat::Prompt prompt =
            chat::tokenize(backend.model.vocabulary(), render(backend, {.text = text}, stored.details.use));
        return remember(stored, edition, TokenSpan(prompt.tokens).first(document_end(prompt)));
    } catch (const Error&) {
        return std::make_shared<const Tokens>();  // It has just been deleted, or this model cannot read it.
    }
}

}  // namespace reprise::server
