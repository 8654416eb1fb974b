#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/document_span.h"
#include "base/os/env.h"
#include "base/os/machine.h"

namespace reprise::sqlite {
class Database;
}

namespace reprise::documents {

class DocumentDb;

/// A message, a call or a result, as the Responses API spells it.
struct ResponseItem {
    std::string id;
    std::string json;
};

/// The documents that a response may quote, each with the version that it saw.
using ResponseSources = std::map<DocumentName, int64_t>;

struct StoredResponse {
    std::string id;
    std::string json;                 ///< The response object, without its output.
    std::vector<ResponseItem> input;  ///< With the items of all the responses that it continues.
    std::vector<ResponseItem> output;
    ResponseSources sources;
};

/// A store's `responses.db`, which keeps responses so that later requests can continue them. Each has its
/// whole conversation, and an item that several have is stored once. So removing one never breaks another.
///
/// Any thread may call, and other processes may share the file. A damaged file starts again empty. Every
/// other failure is an Error.
class ResponseStore {
public:
    static constexpr uint64_t kTenantBytes = 256 * kMiB;
    static constexpr std::chrono::days kRetention{30};

    /// `db` must outlive this. The first response creates the file.
    ResponseStore(const std::filesystem::path& store, DocumentDb& db, uint64_t tenant_bytes = kTenantBytes,
                  Env& env = Env::system())
        : path_(store / "responses.db"), db_(db), tenant_bytes_(tenant_bytes), env_(env) {}

    /// The last change to the documents. Take it before a request reads any document or stored response.
    [[nodiscard]] int64_t checkpoint();

    /// Adds a stored document to `sources`, at its present version.
    void add_source(ResponseSources& sources, std::string_view tenant, std::string_view id);

    /// Makes room by removing the tenant's oldest responses. Stores nothing, and returns false, if one of
    /// the response's sources has been deleted or replaced since `checkpoint`.
    bool put(std::string_view tenant, const StoredResponse& response, int64_t checkpoint);

    std::optional<StoredResponse> find(std::string_view tenant, std::string_view id);

    /// Gives `take` the JSON of each item in turn, and adds the items' sources to `sources`. Stops at the
    /// first id that no response has, and returns how many it found.
    size_t find_items(std::string_view tenant, std::span<const std::string> ids,
                      const std::function<void(std::string_view)>& take, ResponseSources& sources);

    /// False if there was none.
    bool remove(std::string_view tenant, std::string_view id);

    /// Removes the responses that drew on a deleted or replaced text.
    void forget(const Invalidation& invalidation);

    /// Removes the responses into which `text` was pasted whole.
    void forget_copies(std::string_view tenant, std::string_view text);

private:
    /// Calls `work` with the open database. If there is no file, it creates one if `creates`, and else does
    /// nothing.
    void use(bool creates, const std::function<void(sqlite::Database&)>& work);
    [[nodiscard]] sqlite::Database open() const;

    std::filesystem::path path_;
    DocumentDb& db_;
    uint64_t tenant_bytes_;
    Env& env_;
    std::mutex mutex_;  ///< SQLite's own lock would have threads sleep and try again.
};

}  // namespace reprise::documents
