#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "app/loaded_model.h"
#include "documents/document_store.h"
#include "documents/token_files.h"

namespace reprise::app {

/// How much of a document, or of one of its sections, the prefix cache holds.
struct CacheStatus {
    size_t tokens = 0;  ///< Zero if the model cannot tokenize it.
    size_t cached_tokens = 0;
    size_t sections = 1;       ///< The counts are sums over these.
    uint64_t state_bytes = 0;  ///< Once it is cached.

    /// Whether prefilling it again would add nothing that a question could reuse.
    bool is_cached = false;
    bool is_in_ram = false;
    bool is_on_disk = false;

    /// Whether it is shorter than the prefix grid, and so is cached without being in any tier.
    [[nodiscard]] bool needs_no_state() const { return is_cached && state_bytes == 0; }
};

/// Looks one tenant's documents up in a model's prefix cache. A text is tokenized only the first time, after
/// which the store's TokenFiles stand in for it. Make one for each operation: it goes on using the date and
/// the adapters that were in force when it was made.
class DocumentLookup {
public:
    /// `model` and `store` must outlive this.
    DocumentLookup(const LoadedModel& model, documents::DocumentStore& store, std::string tenant);

    /// One status for each of `infos`. After a stop request, the result is empty.
    [[nodiscard]] std::vector<CacheStatus> statuses(std::span<const documents::DocumentInfo> infos,
                                                    const std::stop_token& stop = {}) const;

    /// The prefixes of `text` in chat, as DocumentPrefixes::of() gives them. `info` is the text's, or has no
    /// id if the text is not stored.
    [[nodiscard]] std::vector<documents::Section> chat_sections(documents::DocumentInfo info,
                                                                std::string_view text) const;

    [[nodiscard]] CacheStatus status_of(const documents::Section& section) const;

    /// The status of a prefix whose tokens are at hand. Unlike the others, it checks every record's file.
    [[nodiscard]] CacheStatus status_of(TokenSpan prefix) const;

    /// Saves statuses() from tokenizing a document whose prefixes were made after this object.
    void remember(const documents::DocumentInfo& info, std::span<const DocumentPrefix> prefixes) const;

private:
    [[nodiscard]] std::vector<documents::Section> sections(const documents::DocumentInfo& info) const;
    [[nodiscard]] std::vector<documents::Section> tokenize(const documents::DocumentInfo& info,
                                                           std::string_view text) const;
    [[nodiscard]] Key identity_of(const documents::DocumentInfo& info, bool for_any_context) const;
    [[nodiscard]] bool suits_any_context(std::span<const documents::Section> sections) const;
    [[nodiscard]] std::vector<documents::Section> find_kept(const documents::DocumentInfo& info) const;
    [[nodiscard]] std::vector<documents::Section> paginate(std::span<const DocumentPrefix> prefixes) const;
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
