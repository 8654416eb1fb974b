#include "cli/client/connection.h"

#include <memory>
#include <nlohmann/json.hpp>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/log.h"
#include "cli/client/reply_reader.h"
#include "cli/signals.h"
#include "cli/terminal/terminal.h"

namespace reprise::cli {
namespace {

bool is_router(HttpTransport& transport) try {
    return send_call(transport, {.path = "/props"}).value("role", "") == "router";
} catch (const Error& failure) {
    // The command's own first call will say what is wrong with the server.
    log::debug("the server's /props: {}", failure.what());
    return false;
}

/// Of a server with many models: the one that -m or -hf names, or else its only one that generates text.
RemoteModel choose_remote_model(const Options& options, ModelUse use) {
    if (!options.model && (use == ModelUse::never || use == ModelUse::if_named)) return {};
    HttpTransport transport(options.client.url, options.client.key);
    if (!is_router(transport)) return {};
    if (options.model) return {.name = options.model->name};
    std::vector<std::string> names;
    const Json listed = send_call(transport, {.path = "/models"});
    for (const Json& model : listed.at("data")) {
        const Json capabilities = model.value("capabilities", Json::array());
        if (capabilities.empty() || capabilities.front() == "completion") names.push_back(model.at("id"));
    }
    if (names.size() == 1) return {.name = names.front()};
    if (names.empty())
        return {.problem = "the server has no model that generates text: `reprise model pull` adds one"};
    return {.problem = "the server has several models: give -m with one of " + joined(names, ", ")};
}

std::unique_ptr<Client> connect_to_server(const Options& options, ModelUse use) {
    if (!options.client.tenant.empty())
        throw Error(ErrorKind::invalid,
                    "--tenant is for the local store: on a server, --api-key decides the tenant");
    RemoteModel model = choose_remote_model(options, use);
    if (use == ModelUse::if_known && !model.problem.empty())
        log::warning("documents are stored but not read, as {}", model.problem);
    if (options.model && model.name.empty())
        log::warning("{} has no effect, as the server at --url has its own",
                     options.given.contains("--model") ? "--model" : "--hf-repo");
    for (const char* flag :
         {"--ctx-size", "--threads", "--cache-ram", "--cache-disk", "--cache-weights", "--chat-template",
          "--chat-template-file", "--lora", "--n-gpu-layers", "--mmproj", "--image-min-tokens",
          "--image-max-tokens", "--embedding-model", "--rerank-model"}) {
        if (options.given.contains(flag))
            log::warning("{} has no effect, as the server at --url has its own", flag);
    }
    return make_remote_client(options.client.url, options.client.key, std::move(model));
}

}  // namespace

bool has_model(const Options& options, ModelUse use) {
    if (!options.client.url.empty() || use == ModelUse::always || use == ModelUse::vision) return true;
    if (use == ModelUse::never) return false;
    return options.model || (use == ModelUse::if_known && app::last_model(options.runtime.store));
}

std::unique_ptr<Client> connect(const Options& options, ModelUse use) {
    std::unique_ptr<Client> made =
        options.client.url.empty()
            ? make_local_client(options, tenant_of(options.client), has_model(options, use),
                                /*loads_projector=*/use == ModelUse::vision)
            : connect_to_server(options, use);
    catch_stop_signals();
    if (use == ModelUse::vision) made->require_vision();
    return made;
}

std::string tenant_of(const ClientOptions& options) {
    if (!options.tenant.empty()) return options.tenant;
    const server::HttpRequest request{.headers = {{"x-api-key", options.key}}};
    server::ApiKeys keys;
    if (!options.key.empty()) keys.add(options.key);
    return keys.tenant_of(request).value_or(request.tenant);
}

}  // namespace reprise::cli
