#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "server/http/json.h"
#include "chat/conversation.h"
#include "documents/document_store.h"
#include "scheduler/request.h"

namespace reprise::api {

/// Fetches the stored documents that one request names. An unknown id is a `not_found` Error.
class StoredTexts {
public:
    /// Both must outlive this.
    StoredTexts(documents::Library& library, const std::string& tenant)
        : library_(library), tenant_(tenant) {}

    /// The document `id`, which `field` names. Its name is that of its upload, or else its id.
    chat::Document fetch(const std::string& id, const Field& field);

    /// Those that the field `document` names.
    std::vector<chat::Document> fetch_all(const Field& body);

    /// Calls stamp_version() on each of the request's stored documents, and dates the others.
    void stamp(scheduler::Request& request) const;

private:
    documents::Library& library_;
    const std::string& tenant_;
    std::map<std::string, documents::Entry> entries_;
    size_t bytes_ = 0;
};

}  // namespace reprise::api
