#include "api/generation.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "documents/text.h"

namespace reprise::api {
namespace {

constexpr int64_t kMaxInt32 = std::numeric_limits<int32_t>::max();

engine::Sampling read_sampling(const Field& body, engine::Sampling sampling) {
    if (const Field field = body["temperature"]) sampling.temperature = field.number();
    if (const Field field = body["top_k"])
        sampling.top_k = static_cast<int32_t>(field.integer(-1, kMaxInt32));
    if (const Field field = body["top_p"]) sampling.top_p = field.number(0, 1);
    if (const Field field = body["min_p"]) sampling.min_p = field.number(0, 1);
    if (const Field field = body["seed"]) {
        // Clients ask for a random seed with -1, signed or not. OpenAI's seeds have 64 bits.
        const auto seed = static_cast<uint32_t>(field.integer());
        sampling.seed = seed == kRandomSeed ? std::nullopt : std::optional(seed);
    }
    sampling.ignore_eos = body["ignore_eos"].boolean_or(sampling.ignore_eos);
    return sampling;
}

/// An unknown field is ignored, but to ignore one of these would give a reply that the client cannot use.
void refuse_unsupported(const Field& body) {
    for (const char* name : {"grammar", "json_schema"}) {
        if (!body[name].is_blank()) body[name].refuse("is not supported: leave it out");
    }
    for (const char* name : {"n", "n_cmpl"}) {
        if (body[name] && body[name].integer(1) > 1)
            body[name].refuse("must be 1: send one request for each answer");
    }
}

void stream_answer(scheduler::Job job, Dialect& dialect, const Sink& sink) {
    try {
        sink.write(dialect.opening_events());
        const auto forward = [&](const scheduler::Piece& piece) { sink.write(dialect.piece_events(piece)); };
        const Answer answer =
            await_answer(std::move(job), {.still_wanted = sink.connected, .on_piece = forward});
        sink.write(dialect.closing_events(answer));
    } catch (const std::exception& failure) {
        sink.write(dialect.failure_events(failure));
    }
}

}  // namespace

Attachments read_attachments(const Field& body, const Backend& backend, const std::string& tenant) {
    Attachments attachments{.ids = body["document"].strings()};
    size_t bytes = 0;
    for (const std::string& id : attachments.ids) {
        attachments.texts.push_back(backend.documents.get(tenant, id).text);
        bytes += attachments.texts.back().size();
        if (bytes > documents::kMaxFileBytes)
            body["document"].refuse("names more text than any context holds");
    }
    return attachments;
}

scheduler::Request read_settings(const Field& body, const Defaults& defaults) {
    refuse_unsupported(body);
    scheduler::Request request{.max_tokens = defaults.max_tokens,
                               .sampling = read_sampling(body, defaults.sampling),
                               .stop = body["stop"].strings(),
                               .use_cache = body["cache_prompt"].boolean_or(true)};
    // Of these the last one given counts, and -1 leaves the limit to the server.
    for (const char* name : {"max_tokens", "max_completion_tokens", "n_predict"}) {
        if (const Field field = body[name]) {
            const int64_t limit = field.integer(-1);
            request.max_tokens =
                limit < 0 ? defaults.max_tokens : static_cast<size_t>(std::min(limit, kMaxInt32));
        }
    }
    if (const Field field = body["n_probs"]; field && field.integer(0, kMaxInt32) > 0) {
        request.top_logprobs = field.integer();
    }
    return request;
}

Token read_token(const Field& field, const engine::Vocabulary& vocabulary) {
    return static_cast<Token>(field.integer(0, static_cast<int64_t>(vocabulary.size()) - 1));
}

void set_prompt(scheduler::Request& request, chat::Prompt prompt, const Attachments& attachments) {
    request.prompt = std::move(prompt.tokens);
    request.message_starts = std::move(prompt.message_starts);
    for (size_t i = 0; i < attachments.ids.size(); ++i) {
        request.documents.push_back({.id = attachments.ids[i], .end = prompt.document_ends[i]});
    }
}

HttpResponse generate(const Backend& backend, const HttpRequest& http, scheduler::Request request,
                      bool stream, std::unique_ptr<Dialect> dialect) {
    request.tenant = http.tenant;
    scheduler::Job job = backend.scheduler.submit(std::move(request));
    if (!stream)
        return {.json = dialect->reply(await_answer(std::move(job), {.still_wanted = http.connected}))};
    return {.events = [job = std::move(job), dialect = std::move(dialect)](const Sink& sink) mutable {
        stream_answer(std::move(job), *dialect, sink);
    }};
}

}  // namespace reprise::api
