#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "app/loaded_model.h"
#include "cache/paged_prompt.h"
#include "documents/document_store.h"

namespace reprise::app {

/// How much of a document the prefix cache holds.
struct CacheStatus {
    size_t tokens = 0;  ///< Zero if the model cannot tokenize it.
    size_t cached_tokens = 0;

    /// Whether prefilling it again would add nothing that a question could reuse.
    bool is_cached = false;
    bool is_in_ram = false;
    bool is_on_disk = false;

    /// Whether it is shorter than the prefix grid, and so is cached without being in any tier.
    [[nodiscard]] bool needs_no_state() const { return is_cached && !is_in_ram && !is_on_disk; }
};

/// Looks one tenant's documents up in a model's prefix cache. A text is tokenized only the first time, after
/// which the store's TokenFiles stand in for it. Make one for each operation: it goes on using the date and
/// the adapters that were in force when it was made.
class DocumentLookup {
public:
    /// What to do about a text that is far too long for the context, and so can never be cached.
    enum class Oversized : uint8_t { count, estimate };

    /// `model` and `store` must outlive this.
    DocumentLookup(const LoadedModel& model, documents::DocumentStore& store, std::string tenant);

    /// One status for each of `infos`. After a stop request, the result is empty.
    [[nodiscard]] std::vector<CacheStatus> statuses(std::span<const documents::DocumentInfo> infos,
                                                    Oversized oversized = Oversized::count,
                                                    const std::stop_token& stop = {}) const;

    /// The status of a prefix whose tokens are at hand. Unlike statuses(), it checks every record's file.
    [[nodiscard]] CacheStatus status_of(TokenSpan prefix) const;

    /// Saves statuses() from tokenizing a document whose prefix was made after this object.
    void remember(const documents::DocumentInfo& info, TokenSpan prefix) const;

private:
    [[nodiscard]] Key identity_of(const documents::DocumentInfo& info) const;
    [[nodiscard]] cache::PagedPrompt prompt_of(const documents::DocumentInfo& info,
                                               Oversized oversized) const;
    [[nodiscard]] cache::PagedPrompt tokenize(const std::string& id, Oversized oversized) const;
    [[nodiscard]] CacheStatus judge(size_t tokens, const scheduler::CachedLength& cached) const;

    const LoadedModel& model_;
    documents::DocumentStore& store_;
    std::string tenant_;
    scheduler::EngineProperties properties_;
    Key root_;
    Key chat_identity_;
    Key completion_identity_;
};

}  // namespace reprise::app
