#pragma once

#include <cstddef>

#include "app/generation_request.h"
#include "app/loaded_model.h"

/// A request's memory grows with answers times tokens times logprobs, since each answer has its own copy of
/// the settings and keeps its tokens until the reply is sent. docs/limits.md gives the sizes.
namespace reprise::server {

/// Refuses `answers` that would take too much memory with these settings, before any token is generated.
void limit_settings(const scheduler::Request& settings, size_t answers, const app::LoadedModel& loaded);

/// Refuses a generation whose answers would take too much memory. Answers without a token limit get the
/// highest that fits, unless that would be low or the context ends them first.
void limit_answers(app::GenerationRequest& generation, const app::LoadedModel& loaded);

}  // namespace reprise::server
