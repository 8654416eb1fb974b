#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "base/error.h"
#include "cli/flags/options.h"
#include "documents/document.h"
#include "server/http/json.h"

namespace reprise::cli {

using server::Json;

inline constexpr const char* kChatRoute = "/v1/chat/completions";

/// Someone else has changed a document since the caller looked at it, so the caller's change was not made.
class DocumentChanged : public Error {
public:
    explicit DocumentChanged(const std::string& message) : Error(ErrorKind::invalid, message) {}
};

struct DocumentChange {
    documents::Document document;         ///< With its hash and its original. See DocumentStore::put.
    std::optional<std::string> old_hash;  ///< Of the text that it replaces. If absent, the id must be free.
};

/// What the commands do, on a server or on the local store. Results are the objects of the HTTP API, because
/// --json prints them as they are. Every failure is an Error, and a call fails soon after a stop signal. One
/// thread at a time may call.
class Client {
public:
    using OnProgress = std::function<void(size_t done, size_t total)>;
    using OnEvent = std::function<void(const Json&)>;

    virtual ~Client() = default;

    virtual Json list_documents(const documents::DocumentRange& range) = 0;
    virtual Json get_document(const std::string& id) = 0;
    /// With its original.
    virtual documents::Document export_document(const std::string& id) = 0;
    /// Throws as get_document() would, but does not transfer a text that has this hash.
    virtual void check_document(const std::string& id, const std::string& hash) = 0;
    /// Stores a document without prefilling it. May throw DocumentChanged.
    virtual Json put_document(DocumentChange change) = 0;
    /// Needs a model. See app::DocumentService::plan.
    virtual Json plan_prefill(std::span<const std::string> ids, bool may_evict) = 0;
    /// Needs a model.
    virtual Json prefill_document(const std::string& id, const OnProgress& on_progress) = 0;
    virtual Json share_document(const std::string& id) = 0;
    /// Throws DocumentChanged if `hash` is given and the text has another.
    virtual Json delete_document(const std::string& id, const std::optional<std::string>& hash) = 0;

    /// `request` is the body of POST /v1/search.
    virtual Json search(const Json& request) = 0;
    /// Indexes the documents now, so that the next search need not. A server does so by itself.
    virtual void index_documents() = 0;
    /// An array of the vector stores, each with its files.
    virtual Json export_vector_stores() = 0;
    /// Takes an element of that array, and keeps its id. Files that are not stored are left out.
    virtual void import_vector_store(const Json& store) = 0;

    virtual Json describe_cache() = 0;
    /// Only the local store can be cleared for `all_tenants`.
    virtual Json clear_cache(bool all_tenants) = 0;
    virtual Json verify_cache() = 0;

    // The rest need a model. If a request asks for a stream, `on_event` is called for each event, and the
    // last is returned. An exception from `on_event` ends the call, and is thrown from it.

    /// `request` is an OpenAI chat completion, which is also the form in which chats are saved.
    virtual Json chat(const Json& request, const OnEvent& on_event) = 0;
    /// Sends a request that some program has saved, to the route that it was meant for.
    virtual Json replay(const std::string& route, const Json& request, const OnEvent& on_event) = 0;
    /// Throws an Error, which says what to do, unless the model takes pictures. A local model is loaded again
    /// if it was loaded without its projector.
    virtual void require_vision() = 0;
    /// See app::context_flag(). Not known of a server.
    virtual std::optional<std::string_view> context_flag() = 0;
};

/// Which model of a server a client asks for. Both are empty if the server has only one.
struct RemoteModel {
    std::string name;
    std::string problem;  ///< Why none was chosen, for a call that cannot do without.
};

/// A client of the server at `url`, which is as `serve` logs it. `key` may be empty.
std::unique_ptr<Client> make_remote_client(const std::string& url, const std::string& key, RemoteModel model);

/// A client of the local store, as `tenant`. Without a model, what only a model knows of a document is null.
/// A projector may be a large download, so it is left out until a picture needs it.
std::unique_ptr<Client> make_local_client(const Options& options, std::string tenant, bool loads_model,
                                          bool loads_projector);

}  // namespace reprise::cli
