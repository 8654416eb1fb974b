#pragma once

#include <cstddef>

#include "app/generation_request.h"
#include "app/loaded_model.h"

/// Each answer of a request has its own copy of the settings, and keeps its tokens and their logprobs until
/// the reply is sent. So what must be limited is their product. docs/limits.md gives the weights.
namespace reprise::server {

/// Refuses `answers` that would take too much memory with these settings, before any token is generated.
void limit_settings(const scheduler::Request& settings, size_t answers, const app::LoadedModel& loaded);

/// Refuses a generation whose answers would take too much memory. Answers without a token limit get the
/// highest that fits, unless that would be low or the context ends them first.
void limit_answers(app::GenerationRequest& generation, const app::LoadedModel& loaded);

}  // namespace reprise::server
