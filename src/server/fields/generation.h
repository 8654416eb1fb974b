#pragma once

#include <string>
#include <vector>

#include "app/generation_request.h"
#include "app/loaded_model.h"
#include "documents/document_store.h"
#include "scheduler/request.h"
#include "scheduler/speculative/options.h"
#include "server/http/json.h"

/// The fields that all routes that generate have in common.
namespace reprise::server {

/// The most answers that one request may ask for.
inline constexpr size_t kMaxAnswers = 128;

/// Reads the fields that say how to generate. The result lacks a prompt.
scheduler::Request read_settings(const Field& body, const app::LoadedModel& loaded);

/// Reads how many answers each of `prompts` gets, and how they are sent. Refuses more than memory allows.
app::GenerationRequest read_generation(const Field& body, std::vector<scheduler::Request> prompts,
                                       const app::LoadedModel& loaded);

/// Reads the request of a route that continues the texts in `prompt`.
app::GenerationRequest read_completion(const Field& body, const app::LoadedModel& loaded,
                                       documents::DocumentStore& store, const std::string& tenant);

/// Applies the fields whose names start with "speculative." to the server's defaults.
scheduler::SpeculativeOptions read_speculation(const Field& body, scheduler::SpeculativeOptions speculation);

/// The present values of the main ones of those fields.
Json speculation_json(const scheduler::SpeculativeOptions& speculation);

/// Reads a list such as [{"id": 0, "scale": 0.5}], which may be absent. The scheduler checks that the ids
/// exist.
scheduler::LoraScales read_scales(const Field& list);

Json scales_json(const scheduler::LoraScales& scales);

}  // namespace reprise::server
