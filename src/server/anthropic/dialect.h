#pragma once

#include <memory>

#include "server/dialect.h"
#include "server/fields/chat_request.h"

namespace reprise::server {

/// Anthropic's Messages API, for a request with one answer. `loaded` must outlive the result.
std::unique_ptr<Dialect> make_anthropic_dialect(ChatGeneration generation, const app::LoadedModel& loaded);

}  // namespace reprise::server
