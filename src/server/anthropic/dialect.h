#pragma once

#include <memory>

#include "server/fields/chat_request.h"
#include "server/dialect.h"

namespace reprise::api {

/// Anthropic's Messages, for an order of one answer. `backend` must outlive it.
std::unique_ptr<Dialect> make_anthropic_dialect(ChatOrder order, const Backend& backend);

}  // namespace reprise::api
