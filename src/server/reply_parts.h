#pragma once

#include <span>
#include <string>
#include <string_view>

#include "app/generation.h"
#include "app/generation_request.h"
#include "chat/reply.h"
#include "model/vocabulary/vocabulary.h"
#include "scheduler/request.h"
#include "server/http/json.h"
#include "server/http/json_writer.h"

/// The objects that more than one route puts in its reply.
namespace reprise::server {

/// "reprise" and its version.
std::string_view build_name();

/// `prefix`, and then random letters and digits.
std::string new_id(std::string_view prefix);

/// Whether an answer ended with complete tool calls, which the client should now make.
bool awaits_results(const app::GenerationResult& answer, const chat::ParsedReply& reply);

/// A call's arguments, or none if they were cut short.
Json object_or_empty(std::string_view arguments);

/// The token counts and times of a request, which may still be running.
Json speeds_json(const scheduler::RequestSummary& summary);

/// The `timings` of a request for `prompt`. Its member `cache` says what was reused, and why no more was.
Json timings_json(const scheduler::RequestSummary& summary, TokenSpan prompt,
                  const model::Vocabulary& vocabulary);

/// Each token with its logprob or probability and its likeliest alternatives, with enough digits to give the
/// same float back. The tokens must stay valid until the result is written.
Json logprobs_json(std::span<const scheduler::OutputToken> tokens, const model::Vocabulary& vocabulary,
                   JsonWriter& writer);

/// What logprobs show of a token: its text, less an unfinished character, and its logprob as a finite number.
std::string shown_text(const scheduler::TokenLogprob& candidate, const model::Vocabulary& vocabulary);
float shown_logprob(const scheduler::TokenLogprob& candidate);

/// Adds a member to `reply` that lists the schema keywords that the grammar does not enforce, if there are
/// any.
void add_relaxed_keywords(Json& reply, const app::GenerationRequest& generation);

/// The settings of a request, under the names of the fields that set them. `request` must stay until they are
/// written.
Json settings_json(const scheduler::Request& request, bool stream, TokenSpan end_tokens, JsonWriter& writer);

/// The bytes of a text, as an array of numbers.
Json bytes_json(std::string_view text);

}  // namespace reprise::server
