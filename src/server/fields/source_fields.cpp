#include "server/fields/source_fields.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "documents/extract/text.h"
#include "server/documents/document_export.h"
#include "server/documents/vector_store_json.h"
#include "server/fields/limits.h"

namespace reprise::server {
namespace {

/// One value, or the elements of an array.
std::vector<Field> one_or_more(const Field& field) {
    return field.is_string() || field.is_object() ? std::vector{field} : field.elements_if_any();
}

bool is_true(const Field& search) {
    return !search.is_string() && !search.is_array() && !search.is_object() && search.json() == "true";
}

bool asks_for_search(const Field& search) {
    if (!search || search.is_false()) return false;
    if (search.is_blank()) search.refuse("is empty: give ids or globs, or true for all documents");
    if (search.is_number()) search.refuse("must be true, an id or a glob, or an array of them");
    return true;
}

app::SourceRef inline_source(const Field& object, size_t position) {
    app::Source source{.name = object["name"].string_or(""), .text = object["text"].string()};
    if (source.name.empty()) source.name = fmt::format("document {}", position + 1);
    source.info.metadata.file.page_starts = read_page_starts(object["page_starts"], source.text);
    return std::make_shared<const app::Source>(std::move(source));
}

}  // namespace

SourceFields::SourceFields(const Field& body, RequestContext& context, const HttpRequest& http,
                           const StoredTexts& texts)
    : body_(body),
      context_(context),
      http_(http),
      texts_(texts),
      search_(asks_for_search(body["search"])),
      result_{.lists_citations = body["citations"].boolean_or(false)} {}

void SourceFields::note_pages(std::string_view text, std::vector<size_t> page_starts) {
    if (!page_starts.empty()) page_starts_[digest_of_text(text)] = std::move(page_starts);
}

void SourceFields::add_block(CitedBlock block, std::span<const chat::Part> parts, bool is_enabled) {
    block.index = block.kind == CitedBlock::Kind::search_result ? search_results_++ : documents_++;
    has_enabled_block_ |= is_enabled;
    if (parts.empty() || !(is_enabled || result_.lists_citations)) return;
    chat::PromptDocument document{.name = block.title.value_or(parts.back().document_name.value_or(""))};
    if (block.kind == CitedBlock::Kind::text) document.id = parts.front().document_id;
    if (document.name.empty()) document.name = fmt::format("document {}", block.index + 1);
    for (const chat::Part& part : parts) {
        if (!block.children.empty()) document.text += '\n';
        const size_t begin = document.text.size();
        if (!part.image) document.text += part.text;
        block.children.push_back({.begin = begin, .end = document.text.size()});
    }
    const app::SourceRef source = source_of(document);
    for (const app::TextRange child : block.children) citable_.push_back({source, child});
    result_.blocks[source] = std::move(block);
}

void SourceFields::add_file_search(const Field& tool) {
    if (searches()) tool.refuse("is a second search: give one `file_search` tool, or else `search`");
    const Field stores = tool["vector_store_ids"];
    if (stores.is_blank()) stores.refuse("is empty: give the id of a vector store");
    file_search_ = read_vector_store_query(tool);
    file_search_->stores = read_phrases(stores);
    file_search_->still_wanted = http_.connected;
}

void SourceFields::search(chat::Conversation& conversation, const scheduler::Request& settings,
                          size_t conversation_tokens) {
    result_.search =
        app::ground(conversation, file_search_ ? file_search_scope(*file_search_) : search_scope(),
                    {.model = *context_.lease(),
                     .store = context_.documents.store(),
                     .request_log = context_.cache.request_log(),
                     .tenant = http_.tenant,
                     .route = http_.path,
                     .settings = settings,
                     .conversation_tokens = conversation_tokens,
                     .still_wanted = http_.connected});
}

Attribution SourceFields::attribution(const chat::Conversation& conversation) {
    if (result_.lists_citations) add_named_documents(conversation);
    if (result_.search && (result_.lists_citations || file_search_)) {
        for (const app::Grounding::Reading& reading : result_.search->readings) add_citable(reading.excerpt);
    }
    if (!citable_.empty()) {
        const std::vector<std::string> questions = app::questions_of(conversation);
        result_.citer =
            std::make_shared<const app::Citer>(citable_, questions.empty() ? "" : questions.front());
    }
    return std::move(result_);
}

app::SourceRef SourceFields::source_of(const chat::PromptDocument& document) const {
    app::Source source{.name = document.name, .text = document.text};
    if (!document.id.empty()) {
        source.info = texts_.info_of(document.id);
    } else if (const auto found = page_starts_.find(digest_of_text(source.text));
               found != page_starts_.end()) {
        source.info.metadata.file.page_starts = found->second;
    }
    return std::make_shared<const app::Source>(std::move(source));
}

app::SearchScope SourceFields::search_scope() const {
    const Field field = body_["search"];
    app::SearchScope scope{.still_wanted = http_.connected};
    app::SearchRequest request{.limit = app::SearchScope::kPassages, .still_wanted = http_.connected};
    size_t bytes = 0;
    for (const Field& one : is_true(field) ? std::vector<Field>() : one_or_more(field)) {
        if (one.is_object()) {
            scope.texts.push_back(inline_source(one, scope.texts.size() + request.patterns.size()));
            bytes += scope.texts.back()->text.size();
            if (bytes > documents::kMaxTextBytes)
                field.refuse(
                    fmt::format("has over {} MiB of text: store some", documents::kMaxTextBytes / kMiB));
        } else {
            request.patterns.push_back(read_phrase(one));
        }
    }
    if (request.patterns.empty() && !is_true(field)) return scope;
    scope.find = [this, request](const std::string& query) mutable {
        request.query = query;
        return context_.search.search(http_.tenant, request);
    };
    scope.list = [this, patterns = request.patterns] {
        return context_.documents.store().list(
            http_.tenant, {.limit = app::SearchScope::kFewSources + 1, .patterns = patterns});
    };
    return scope;
}

app::SearchScope SourceFields::file_search_scope(const app::VectorStoreQuery& tool) {
    result_.file_search.emplace();
    app::SearchScope scope{.still_wanted = http_.connected};
    scope.find = [this, request = tool, is_first = true](const std::string& query) mutable {
        request.queries = {query};
        const std::vector<app::FileHit> results = context_.search.search(http_.tenant, request);
        if (std::exchange(is_first, false)) result_.file_search = {.query = query, .results = results};
        return std::vector(std::from_range, results | std::views::transform(&app::FileHit::hit));
    };
    return scope;
}

/// Anthropic's citations number it after the request's own blocks.
void SourceFields::add_citable(const app::Excerpt& excerpt) {
    citable_.push_back(excerpt);
    if (result_.blocks.contains(excerpt.source)) return;
    result_.blocks[excerpt.source] = {.index = documents_++, .title = excerpt.source->name};
}

/// Adds what `document` names, and the files in messages unless they were added as blocks.
void SourceFields::add_named_documents(const chat::Conversation& conversation) {
    const bool has_blocks = documents_ > 0;
    const std::vector<Field> named =
        one_or_more(body_["document"]);  // Any that a search has added come after.
    for (const auto& [field, document] : std::views::zip(named, conversation.documents))
        add_citable(
            app::Excerpt::all_of(field.is_object() ? inline_source(field, documents_) : source_of(document)));
    if (has_blocks) return;
    for (const chat::Message& message : conversation.messages) {
        for (const chat::Part& part : message.parts) {
            if (!part.document_name) continue;
            const std::string name = part.document_name->empty() ? fmt::format("document {}", documents_ + 1)
                                                                 : *part.document_name;
            add_citable(
                app::Excerpt::all_of(source_of({.id = part.document_id, .text = part.text, .name = name})));
        }
    }
}

}  // namespace reprise::server
