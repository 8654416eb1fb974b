#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "chat/render.h"
#include "chat/template.h"
#include "documents/document_store.h"
#include "model/model.h"
#include "scheduler/engine_client.h"

namespace reprise::app {

/// How much of a document the prefix cache holds.
struct CacheStatus {
    size_t tokens = 0;
    size_t cached_tokens = 0;
    // A tier counts as holding a document if it lacks only the last tokens, which a question may change.
    bool is_in_ram = false;
    bool is_on_disk = false;

    [[nodiscard]] bool is_cached() const { return is_in_ram || is_on_disk; }
};

/// Records in a request which version of a stored document it quotes, so that the request caches nothing if
/// that version is deleted or replaced meanwhile.
void stamp_version(scheduler::Request::Document& document, const documents::DocumentInfo& info);

/// Works out, for one model, the prefix that all prompts about a document share: the template's opening and
/// the document's text. `use` is "chat" or "completion". Any thread may call.
class DocumentPrefixes {
public:
    using Variables = std::map<std::string, std::string>;

    /// All arguments must outlive this.
    DocumentPrefixes(const model::Model& model, const chat::ChatTemplate& chat_template,
                     const Variables& variables, scheduler::EngineClient& scheduler)
        : model_(model), chat_template_(chat_template), variables_(variables), scheduler_(scheduler) {}

    /// A request that prefills the prefix and generates nothing. The caller must stamp its version. Throws
    /// ContextOverflow if not even an empty question about the document would fit.
    [[nodiscard]] scheduler::Request prefill_request(const std::string& tenant,
                                                     const chat::PromptDocument& document,
                                                     const std::string& use) const;
    /// The same for a stored document, with its version stamped.
    [[nodiscard]] scheduler::Request prefill_request(const std::string& tenant,
                                                     const documents::Document& document,
                                                     const std::string& use) const;

    /// The text that the chat template prints before a document. All prefixes change when it does, as at
    /// midnight if the template prints the date.
    [[nodiscard]] std::string preamble() const;

    /// One status for each of `infos`. A text is fetched from `store` and tokenized only the first time.
    [[nodiscard]] std::vector<CacheStatus> cache_statuses(
        documents::DocumentStore& store, const std::string& tenant,
        std::span<const documents::DocumentInfo> infos) const;

    /// Saves cache_statuses() from tokenizing a prefix that prefill_request() has just made under `preamble`.
    void remember(const documents::DocumentInfo& info, const std::string& preamble, TokenSpan prefix) const;

private:
    using SharedTokens = std::shared_ptr<const Tokens>;

    [[nodiscard]] chat::Rendering render(const chat::PromptDocument& document, const std::string& use) const;
    [[nodiscard]] SharedTokens tokens_of(documents::DocumentStore& store, const std::string& tenant,
                                         const documents::DocumentInfo& info,
                                         const std::string& preamble) const;
    void insert(const std::string& key, const SharedTokens& prefix) const;

    const model::Model& model_;
    const chat::ChatTemplate& chat_template_;
    const Variables& variables_;
    scheduler::EngineClient& scheduler_;

    mutable std::mutex mutex_;
    mutable std::map<std::string, SharedTokens> known_;
    mutable size_t known_tokens_ = 0;
};

}  // namespace reprise::app
