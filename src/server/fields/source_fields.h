#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "app/answers/citations.h"
#include "app/answers/grounding.h"
#include "app/search_service.h"
#include "server/fields/stored_texts.h"
#include "server/http/json.h"
#include "server/request_context.h"

namespace reprise::server {

/// One of Anthropic's `document` or `search_result` blocks, by which a citation refers to a source.
struct CitedBlock {
    enum class Kind : uint8_t { text, content, search_result };

    Kind kind = Kind::text;
    size_t index = 0;  ///< Among the request's documents, or among its search results.
    std::optional<std::string> title;
    std::string origin;                    ///< A search result's `source`.
    std::vector<app::TextRange> children;  ///< The blocks in it, in the source's text.
};

/// A use of OpenAI's tool `file_search`.
struct FileSearch {
    std::string query;
    std::vector<app::FileHit> results;
};

/// What a reply tells of its sources.
struct Attribution {
    std::optional<app::Grounding> search;
    std::optional<FileSearch> file_search;
    std::shared_ptr<const app::Citer> citer;      ///< Null if nothing is to be cited.
    bool lists_citations = false;                 ///< The field `citations`.
    std::map<app::SourceRef, CitedBlock> blocks;  ///< For each source that may be cited.

    [[nodiscard]] std::vector<app::Citation> cite(std::string_view answer) const {
        return citer ? citer->cite(answer) : std::vector<app::Citation>();
    }
};

/// Reads the fields `search` and `citations`, and collects the texts of a chat request that may be cited.
class SourceFields {
public:
    /// All must outlive this.
    SourceFields(const Field& body, RequestContext& context, const HttpRequest& http,
                 const StoredTexts& texts);

    /// Remembers the pages of a file that came in a message.
    void note_pages(std::string_view text, std::vector<size_t> page_starts);

    /// Counts one of Anthropic's blocks, whose content is `parts`. It may be cited if `is_enabled`.
    void add_block(CitedBlock block, std::span<const chat::Part> parts, bool is_enabled);

    [[nodiscard]] bool has_enabled_block() const { return has_enabled_block_; }

    /// Reads a tool of the type `file_search`.
    void add_file_search(const Field& tool);

    [[nodiscard]] bool searches() const { return search_ || file_search_; }

    /// If it searches(): adds what is found to `conversation`. See app::ground().
    void search(chat::Conversation& conversation, const scheduler::Request& settings,
                size_t conversation_tokens);

    /// Call it once, last.
    Attribution attribution(const chat::Conversation& conversation);

private:
    [[nodiscard]] app::SourceRef source_of(const chat::PromptDocument& document) const;
    [[nodiscard]] app::SearchScope search_scope() const;
    [[nodiscard]] app::SearchScope file_search_scope(const app::VectorStoreQuery& tool);
    void add_citable(const app::Excerpt& excerpt);
    void add_named_documents(const chat::Conversation& conversation);

    const Field& body_;
    RequestContext& context_;
    const HttpRequest& http_;
    const StoredTexts& texts_;
    bool search_;
    std::optional<app::VectorStoreQuery> file_search_;
    std::map<Key, std::vector<size_t>> page_starts_;  ///< By the digest of the text.
    std::vector<app::Excerpt> citable_;
    size_t documents_ = 0;
    size_t search_results_ = 0;
    bool has_enabled_block_ = false;
    Attribution result_;
};

}  // namespace reprise::server
