#include "server/fields/stored_texts.h"

#include <utility>

#include "app/document_prefixes.h"
#include "documents/extract/text.h"
#include "server/fields/limits.h"

namespace reprise::server {

chat::PromptDocument StoredTexts::fetch(const std::string& id, const Field& field) {
    auto [entry, text, original] = store_.lookup(tenant_, id);
    bytes_ += text.size();
    if (bytes_ > documents::kMaxTextBytes) refuse_total(field, "names more text than any context holds");
    entries_.try_emplace(entry.id, entry);
    return {.id = entry.id, .text = std::move(text), .name = documents::shown_name(entry)};
}

std::vector<chat::PromptDocument> StoredTexts::fetch_all(const Field& body) {
    const Field field = body["document"];
    std::vector<chat::PromptDocument> found;
    for (const Field& one : field.is_string() ? std::vector{field} : field.elements_if_any())
        found.push_back(one.is_object() ? chat::PromptDocument{.text = one["text"].string(),
                                                               .name = one["name"].string_or("")}
                                        : fetch(one.string(), field));
    return found;
}

void StoredTexts::stamp(scheduler::Request& request) const {
    for (scheduler::Request::Document& document : request.documents) {
        document.fetched_at = unix_nanoseconds();
        if (const auto found = entries_.find(document.id); found != entries_.end())
            app::stamp_version(document, found->second);
    }
}

}  // namespace reprise::server
