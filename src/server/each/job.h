#pragma once

#include <cstddef>
#include <nlohmann/json.hpp>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "base/key.h"
#include "server/http/json.h"
#include "server/request_context.h"

namespace reprise::server {

/// One document's answer to one question.
struct EachAnswer {
    Json reply;               ///< A chat completion, or the body of an error.
    bool is_resumed = false;  ///< Whether an earlier run had saved it.

    [[nodiscard]] bool has_failed() const { return reply.contains("error"); }
};

/// A request to put questions to each of some documents. Each pair is an ordinary chat request, so it gets
/// the answer that it would get alone. Any thread may call.
class EachJob {
public:
    /// Throws an Error for whatever would fail for every document. The model that `context` leases must stay
    /// loaded for as long as this lives.
    EachJob(RequestContext& context, const HttpRequest& http, const Field& body);

    /// In order of id.
    [[nodiscard]] std::span<const documents::DocumentInfo> documents() const { return documents_; }

    /// A blank one stands for the request's own `messages`, or for filling in its schema.
    [[nodiscard]] std::span<const std::string> questions() const { return questions_; }

    /// What each answer must satisfy. Null if answers are prose.
    [[nodiscard]] const Json& schema() const { return schema_; }

    /// Returns the saved answer, or else asks the model and saves its answer. A failure that concerns only
    /// this document is an answer too. Any other is thrown, as when the server is stopping.
    [[nodiscard]] EachAnswer answer(size_t document, size_t question, const std::stop_token& stop) const;

    /// Removes the saved answers, so that the same request is next asked anew.
    void drop_answers() const;

private:
    [[nodiscard]] Json chat_for(size_t question, std::string_view lead_in) const;
    [[nodiscard]] Json complete(const Json& chat, const std::stop_token& stop) const;
    [[nodiscard]] Json ask(const std::string& id, size_t question, const std::stop_token& stop) const;
    void require_whole_json(const Json& reply) const;

    Services services_;
    const app::LoadedModel& loaded_;
    app::ModelLease lease_;  ///< Each answer uses it, since a new lease might wait for this one to end.
    std::string tenant_;
    std::string path_;
    Json chat_;  ///< The fields that all of the chat requests share.
    Json schema_;
    std::vector<std::string> questions_;
    std::vector<documents::DocumentInfo> documents_;

    /// For each question, a hash of all but the document that its answer depends on. Empty if answers are not
    /// to be saved.
    std::vector<Key> identities_;
};

}  // namespace reprise::server
