#pragma once

#include <functional>
#include <memory>
#include <string>

#include "cli/client/transport.h"
#include "server/http/json.h"

namespace reprise::cli {

using server::Json;

/// Calls the API, wherever that is served. Each failure is an Error, with the fault that its status stands
/// for; a failed condition is an server::HttpError. One thread at a time may call.
class Client {
public:
    using OnEvent = std::function<void(const Json&)>;

    /// A call fails soon after `still_wanted` has turned false.
    Client(std::unique_ptr<Transport> transport, std::function<bool()> still_wanted);

    /// Returns the reply, which is null for a 304. If that is a stream, `on_event` is shown each event, and
    /// the last is returned. What `on_event` throws ends the call, and is thrown from here.
    Json call(const Call& call, const OnEvent& on_event = {});

private:
    std::unique_ptr<Transport> transport_;
    std::function<bool()> still_wanted_;
};

/// Where documents are: this and an id name one.
inline constexpr const char* kDocuments = "/v1/documents/";

inline constexpr const char* kCache = "/cache";
inline constexpr const char* kCacheCheck = "/cache/verify";

/// Every tenant's. Only a store answers for this, and no server.
inline constexpr const char* kWholeCache = "/cache/all";

}  // namespace reprise::cli
