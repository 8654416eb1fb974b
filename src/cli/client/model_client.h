#pragma once

#include <functional>
#include <memory>
#include <string>

#include "cli/flags/options.h"
#include "hub/hub.h"
#include "server/http/json.h"

namespace reprise::cli {

/// What `reprise model` does, on a server or on this machine. Every failure is an Error.
class ModelClient {
public:
    virtual ~ModelClient() = default;

    /// The `data` of GET /models?details=true. On this machine, a model is loaded if a process on the store
    /// has its cached state or packed weights in use.
    virtual server::Json list() = 0;

    /// Returns the name under which the model is listed.
    virtual std::string pull(const std::string& name,
                             const std::function<void(const hub::HubProgress&)>& on_progress) = 0;

    virtual void remove(const std::string& name) = 0;
};

/// A client of the server at --url, or else of this machine. `options` must outlive it.
std::unique_ptr<ModelClient> make_model_client(const Options& options);

}  // namespace reprise::cli
