#pragma once

#include <functional>

#include "cli/client/client.h"
#include "cli/client/http_transport.h"

namespace reprise::cli {

/// Throws an `unavailable` Error if a stop signal has come.
void require_not_stopped();

/// Calls `exchange`, which returns a reply or writes server-sent events to its sink. Returns the parsed
/// reply, which is null for a 304, or else the last event. An error in either is thrown as the Error for its
/// status, or as a ContextOverflow.
Json read_reply(const std::function<ApiReply(const server::ResponseSink&)>& exchange,
                const Client::OnEvent& on_event);

/// The same for a call to a server.
Json send_call(HttpTransport& transport, const ApiCall& call, const Client::OnEvent& on_event = {});

}  // namespace reprise::cli
