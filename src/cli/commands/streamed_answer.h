#pragma once

#include <string>

#include "cli/client/connection.h"
#include "cli/flags/options.h"

namespace reprise::cli {

/// The messages that --system makes: one, or none.
Json opening_messages(const ClientOptions& options);

/// Throws an Error unless `text` is UTF-8 and not empty.
Json user_message(const std::string& text);

/// Sends a chat `request`, with the fields that the flags ask for. Prints the answer on stdout as it comes,
/// or with --json the whole reply at its end; citations follow it. Reasoning, progress, the sources of a
/// search and what was reused go to stderr.
///
/// `message` becomes the assistant's message. If this throws, it holds as much as had come. An answer
/// that is to satisfy a schema, and is cut short, is an Error.
void print_answer(Client& client, const Options& options, Json request, const std::string& activity,
                  Json& message);

/// Sends a request that only prefills its prompt, and shows the progress. Returns the reply's `timings`.
Json prefill(Client& client, const std::string& route, Json request, const std::string& activity);

/// A chat request with only a `document` field, whose prompt is a prefix of every chat about those documents.
Json chat_about(Json documents);

/// As in "Reused 5 of 9 tokens from disk and read 4 in 0.10 s."
std::string reuse_report(const Json& timings);

}  // namespace reprise::cli
