#pragma once

#include <memory>

#include "server/dialect.h"
#include "server/fields/chat_request.h"

namespace reprise::server {

/// Anthropic's Messages, for an order of one answer. `loaded` must outlive it.
std::unique_ptr<Dialect> make_anthropic_dialect(ChatGeneration order, const app::LoadedModel& loaded);

}  // namespace reprise::server
