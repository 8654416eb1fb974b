#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "cli/client/client.h"
#include "cli/flags/options.h"

namespace reprise::cli {

/// When a command that works on the local store loads a model.
enum class ModelUse : uint8_t {
    never,
    if_named,  ///< Only if a flag names one.
    if_known,  ///< Also the last one used, if there is one.
    always,
    vision,  ///< Always, and with its projector. A model or a server without one is an Error.
};

/// Whether the client will have a model. A server always has one.
bool has_model(const Options& options, ModelUse use);

/// Gives a client of the server at --url, or else of the local store. That may load a model, and download it
/// first. From then on, a stop signal ends the client's calls and not the process.
std::unique_ptr<Client> connect(const Options& options, ModelUse use);

/// The tenant that the flags name, or that the API key stands for.
std::string tenant_of(const ClientOptions& options);

}  // namespace reprise::cli
