#include "cli/client/connection.h"

#include <memory>

#include "base/error.h"
#include "base/log.h"
#include "app/managed_model.h"
#include "cli/signals.h"

namespace reprise::cli {
namespace {

/// A server for one user, less its socket.
class OwnModel final : public Transport {
public:
    explicit OwnModel(const Options& options)
        : tenant_(tenant_of(options.client)),
          documents_(options.runtime.store, options.runtime.remote),
          model_(options, documents_),
          residence_(model_, {.reads_when_idle = false}) {}

    Reply exchange(const Call& call, const server::ResponseSink& events) override {
        return cli::exchange_with(residence_, tenant_, call, events);
    }

private:
    std::string tenant_;
    documents::DocumentStore documents_;
    ServedModel model_;
    server::ModelManager residence_;
};

std::unique_ptr<Transport> to_server(const Options& options) {
    if (!options.client.tenant.empty())
        throw Error(ErrorKind::invalid,
                    "--tenant is for the local store: on a server, --api-key decides the tenant");
    for (const char* flag : {"--model", "--hf-repo", "--ctx-size", "--threads", "--cache-ram", "--cache-disk",
                             "--chat-template", "--chat-template-file", "--lora", "--n-gpu-layers"}) {
        if (options.given.contains(flag))
            log::warning("{} has no effect, as the server at --url has its own", flag);
    }
    return cli::to_server(options.client.url, options.client.key);
}

std::unique_ptr<Transport> transport_for(const Options& options, ModelUse use) {
    if (!options.client.url.empty()) return to_server(options);
    if (has_model(options, use)) return std::make_unique<OwnModel>(options);
    return cli::to_store(options.runtime.store, tenant_of(options.client), options.runtime.remote);
}

}  // namespace

bool has_model(const Options& options, ModelUse use) {
    if (!options.client.url.empty() || use == ModelUse::always) return true;
    if (use == ModelUse::never) return false;
    return options.model || (use == ModelUse::if_known && last_model(options.runtime.store));
}

Client connect(const Options& options, ModelUse use) {
    Client made(transport_for(options, use), [] { return stop_signal() == 0; });
    catch_stop_signals();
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
