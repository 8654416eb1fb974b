#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "chat/conversation.h"
#include "documents/response_store.h"
#include "server/fields/source_fields.h"
#include "server/http/json.h"

namespace reprise::server {

/// Links one request of the Responses API to the stored responses: it fetches what the request refers to, and
/// stores the request with its response.
class ResponseRecord {
public:
    /// Make it before the request reads any document. `store` must outlive it.
    ResponseRecord(documents::ResponseStore& store, std::string tenant);

    /// Replaces each reference in the `input` of `body` with its item, and returns the items that
    /// `previous_response_id` puts before those. Throws if one of them is not stored.
    Json resolve(Json& body);

    /// Notes the documents that the response may quote, so that it is removed with any of them.
    void add_sources(const chat::Conversation& conversation);
    void add_sources(const Attribution& attribution);

    /// The request's `store`. Known once it has been resolved.
    [[nodiscard]] bool is_wanted() const { return is_wanted_; }

    /// Call it at most once. False if it is not wanted, or could not be stored, which is logged.
    bool save(Json response);

private:
    Json fetch_previous(const Field& id);
    void fetch_references(Json& input, const Field& field);
    void add_input(Json item);
    void add_source(const std::string& id, std::string_view text);

    documents::ResponseStore& store_;
    std::string tenant_;
    int64_t checkpoint_;
    int64_t arrival_;  ///< The version of the documents that come with the request.
    bool is_wanted_ = false;
    documents::StoredResponse stored_;
};

/// A reasoning item's `encrypted_content`, which clients that store nothing on the server send back in place
/// of its text. It is only encoded, since the same item shows the text.
std::string opaque_reasoning(std::string_view text);

}  // namespace reprise::server
