#include "cli/client/connection.h"

#include <memory>

#include "base/error.h"
#include "base/log.h"
#include "cli/signals.h"

namespace reprise::cli {
namespace {

std::unique_ptr<Client> connect_to_server(const Options& options) {
    if (!options.client.tenant.empty())
        throw Error(ErrorKind::invalid,
                    "--tenant is for the local store: on a server, --api-key decides the tenant");
    for (const char* flag :
         {"--model", "--hf-repo", "--ctx-size", "--threads", "--cache-ram", "--cache-disk", "--cache-weights",
          "--chat-template", "--chat-template-file", "--lora", "--n-gpu-layers", "--mmproj",
          "--image-min-tokens", "--image-max-tokens", "--embedding-model", "--rerank-model"}) {
        if (options.given.contains(flag))
            log::warning("{} has no effect, as the server at --url has its own", flag);
    }
    return make_remote_client(options.client.url, options.client.key);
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
            : connect_to_server(options);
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
