#pragma once

#include <memory>

#include "server/dialect.h"
#include "server/ollama/exchange.h"
#include "server/ollama/request.h"

namespace reprise::server::ollama {

/// `vocabulary` must outlive the result.
std::unique_ptr<Dialect> make_dialect(Generation asked, Exchange exchange,
                                      const model::Vocabulary& vocabulary);

/// The reply to a request that only loads or unloads its model.
Json empty_reply(ReplyShape shape, const Exchange& exchange, const char* done_reason);

}  // namespace reprise::server::ollama
