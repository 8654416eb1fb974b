// `reprise tenant`: the owner's view of a store. Over HTTP, no key sees another tenant.

#include <fmt/format.h>

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "app/document_service.h"
#include "cli/commands/commands.h"
#include "cli/exit_status.h"
#include "cli/terminal/terminal.h"
#include "server/documents/vector_store_json.h"
#include "server/http/json.h"

namespace reprise::cli {

int list_tenants(const Options& options) {
    const std::vector<documents::TenantTotals> tenants =
        documents::DocumentStore(options.runtime.store).tenants();
    if (options.client.json) {
        server::Json data = server::Json::array();
        for (const auto& [name, count, bytes] : tenants)
            data.push_back({{"name", name}, {"documents", count}, {"bytes", bytes}});
        print_line(server::to_text({{"object", "list"}, {"data", std::move(data)}}));
    } else if (tenants.empty()) {
        remark("No tenant has a document.");
    } else {
        print_line(fmt::format("{:>9}  {:>9}  {}", "DOCUMENTS", "SIZE", "TENANT"), TextStyle::bold);
        for (const auto& [name, count, bytes] : tenants)
            print_line(fmt::format("{:>9}  {:>9}  {}", count, size_text(bytes), name));
    }
    return EXIT_SUCCESS;
}

int move_documents(const Options& options) {
    const std::string& from = options.arguments[0];
    const std::string& to = options.arguments[1];
    if (to.empty() || to == from)
        throw Error(ErrorKind::invalid, "name another tenant to move the documents to");
    app::RequestLog request_log(options.runtime.cache_folder());
    app::DocumentService documents(options.runtime.store, options.runtime.remote, request_log);
    std::vector<std::string> ids(options.arguments.begin() + 2, options.arguments.end());
    if (ids.empty()) {
        for (const documents::DocumentInfo& entry : documents.store().list(from)) ids.push_back(entry.id);
    }
    if (ids.empty()) {
        throw Error(
            ErrorKind::not_found,
            fmt::format("the tenant {:?} has no documents: `reprise tenant ls` lists those that do", from));
    }
    // With all of the documents go the vector stores, which list them only until they have moved.
    const bool moves_all = options.arguments.size() == 2;
    const server::Json stores =
        moves_all ? server::export_vector_stores(documents.store(), from) : server::Json::array();
    const int status = for_each_named(ids, [&](const std::string& id) {
        documents.store().move(from, to, id);
        print_line(options.client.json ? server::to_text({{"id", id}, {"from", from}, {"to", to}})
                                       : "moved     " + id);
    });
    for (const server::Json& store : stores) {
        server::import_vector_store(documents.store(), to, server::Field(store));
        if (status == EXIT_SUCCESS)
            documents.store().vector_stores().remove(from, store.at("id").get<std::string>());
    }
    return status;
}

}  // namespace reprise::cli
