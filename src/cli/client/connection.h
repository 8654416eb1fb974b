#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "cli/client/client.h"
#include "cli/flags/options.h"

namespace reprise::cli {

/// What a command makes of a model when it works on the local store.
enum class ModelUse : uint8_t {
    never,
    if_named,  ///< Only one that a flag names is worth the wait.
    if_known,  ///< The last one used will do as well, and so will none.
    always,
};

/// Whether calls will be answered by a model, be it a server's.
bool has_model(const Options& options, ModelUse use);

/// Gives a client of the server at --url, or else of the local store. That may load a model, and download it
/// first. From then on, a stop signal ends the client's calls and not the process.
std::unique_ptr<Client> connect(const Options& options, ModelUse use);

/// As the store knows the user.
std::string tenant_of(const ClientOptions& options);

}  // namespace reprise::cli
