#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "chat/conversation.h"
#include "documents/document_store.h"
#include "scheduler/request.h"
#include "server/http/json.h"

namespace reprise::server {

/// Fetches the stored documents that one request names. An unknown id is a `not_found` Error.
class StoredTexts {
public:
    /// Both must outlive this.
    StoredTexts(documents::DocumentStore& store, const std::string& tenant)
        : store_(store), tenant_(tenant) {}

    /// The document `id`, which `field` names. Its name is that of its upload, or else its id.
    chat::PromptDocument fetch(const std::string& id, const Field& field);

    /// Fetches those that the field `document` names.
    std::vector<chat::PromptDocument> fetch_all(const Field& body);

    /// Of a document that has been fetched.
    [[nodiscard]] const documents::DocumentInfo& info_of(const std::string& id) const {
        return entries_.at(id);
    }

    /// Calls stamp_version() on each of the request's stored documents, and gives the others the present
    /// time.
    void stamp(scheduler::Request& request) const;

private:
    documents::DocumentStore& store_;
    const std::string& tenant_;
    std::map<std::string, documents::DocumentInfo> entries_;
    size_t bytes_ = 0;
};

}  // namespace reprise::server
