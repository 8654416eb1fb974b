#include "api/generation.h"

#include <algorithm>
#include <format>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>

#include "api/adapter_fields.h"
#include "api/prompt_fields.h"
#include "api/reply_parts.h"
#include "api/sampling_fields.h"
#include "documents/text.h"

namespace reprise::api {
namespace {

constexpr int64_t kMaxInt32 = std::numeric_limits<int32_t>::max();

std::string update_events(const Dialect& dialect, size_t index, const Answer& so_far) {
    const Order& order = dialect.order();
    Json extras = Json::object();
    if (so_far.pieces.empty()) {
        if (!order.streams_progress) return {};
        extras["prompt_progress"] = {{"total", order.prompt(index).size()},
                                     {"cache", so_far.summary.cached_tokens},
                                     {"processed", so_far.prompt_tokens()},
                                     {"time_ms", static_cast<int64_t>(so_far.summary.prompt_ms)}};
    }
    if (order.streams_timings) extras["timings"] = speeds_json(so_far.summary);
    return dialect.update_events(index, so_far, extras);
}

void stream_answers(std::vector<scheduler::Job> jobs, const Dialect& dialect, const Sink& sink) {
    const Observer observer{
        .still_wanted = sink.connected,
        .on_update = [&](size_t index,
                         const Answer& so_far) { sink.write(update_events(dialect, index, so_far)); },
        .on_end = [&](size_t index,
                      const Answer& answer) { sink.write(dialect.ending_events(index, answer)); }};
    try {
        sink.write(dialect.opening_events());
        sink.write(dialect.closing_events(await_answers(std::move(jobs), observer)));
    } catch (const std::exception& failure) {
        sink.write(dialect.failure_events(failure));
    }
}

std::optional<size_t> read_slot(const Field& field, const Backend& backend) {
    const int64_t slot =
        field ? field.integer(-1, static_cast<int64_t>(backend.scheduler.properties().slots) - 1) : -1;
    return slot < 0 ? std::nullopt : std::optional<size_t>(slot);
}

std::optional<size_t> read_shift(const Field& field, const Backend& backend) {
    std::optional<size_t> kept = backend.defaults.kept_tokens;
    if (field)
        kept = field.integer(-1, kMaxInt32) < 0 ? std::nullopt : std::optional<size_t>(field.integer());
    if (!backend.defaults.shifts_context) return std::nullopt;
    // The BOS that the model adds to every prompt stays as well.
    return kept ? *kept + backend.model.vocabulary().tokenize_prompt("", {}).size() : scheduler::kWholePrompt;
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

scheduler::Request read_settings(const Field& body, const Backend& backend) {
    const Defaults& defaults = backend.defaults;
    const engine::Vocabulary& vocabulary = backend.model.vocabulary();
    scheduler::Request request{.max_tokens = defaults.max_tokens,
                               .sampling = read_sampling(body, defaults.sampling, vocabulary),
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
    request.reports_chances = body["post_sampling_probs"].boolean_or(false);
    if (const Field field = body["n_indent"]) request.min_indent = static_cast<size_t>(field.integer(0));
    if (const Field field = body["t_max_predict_ms"]; field && field.integer(-1) > 0)
        request.time_limit = std::chrono::milliseconds(std::min(field.integer(), kMaxInt32));
    request.preserved_tokens = read_preserved_tokens(body, vocabulary);
    request.lora = read_scales(body["lora"]);
    request.slot = read_slot(body["id_slot"], backend);
    request.shift_after = read_shift(body["n_keep"], backend);
    return request;
}

Order read_order(const Field& body, std::vector<scheduler::Request> prompts) {
    const Field copies = body["n_cmpl"] ? body["n_cmpl"] : body["n"];
    const auto most = static_cast<int64_t>(kMaxAnswers / prompts.size());
    return {.prompts = std::move(prompts),
            .copies = copies ? static_cast<size_t>(copies.integer(1, most)) : 1,
            .stream = body["stream"].boolean_or(false),
            .streams_progress = body["return_progress"].boolean_or(false),
            .streams_timings = body["timings_per_token"].boolean_or(false)};
}

Order read_completion_order(const Field& body, const Backend& backend, const std::string& tenant) {
    scheduler::Request settings = read_settings(body, backend);
    if (const Field field = body["logprobs"]; field && !field.is_false() && !settings.top_logprobs)
        settings.top_logprobs = field.integer(0, kMaxInt32);

    const Attachments attachments = read_attachments(body, backend, tenant);
    const std::vector<Field> fields = list_prompts(body["prompt"]);
    if (fields.size() > kMaxAnswers)
        body["prompt"].refuse(std::format("lists more than {} prompts: send fewer at once", kMaxAnswers));
    std::vector<scheduler::Request> prompts;
    const size_t context = backend.scheduler.properties().context;
    for (const Field& field : fields) {
        scheduler::Request& request = prompts.emplace_back(settings);
        set_prompt(request, read_prompt(field, attachments.texts, backend.model.vocabulary()), attachments);
        // Do not tokenize an oversized document again for each prompt.
        if (request.prompt.size() > context) throw ContextOverflow(request.prompt.size(), context);
    }
    return read_order(body, std::move(prompts));
}

void set_prompt(scheduler::Request& request, chat::Prompt prompt, const Attachments& attachments) {
    request.prompt = std::move(prompt.tokens);
    request.message_starts = std::move(prompt.message_starts);
    for (size_t i = 0; i < attachments.ids.size(); ++i) {
        request.documents.push_back({.id = attachments.ids[i], .end = prompt.document_ends[i]});
    }
}

HttpResponse generate(const Backend& backend, const HttpRequest& http, std::unique_ptr<Dialect> dialect) {
    const Order& order = dialect->order();
    std::vector<scheduler::Job> jobs;
    for (size_t index = 0; index < order.size(); ++index) {
        scheduler::Request request = order.request(index);
        request.tenant = http.tenant;
        jobs.push_back(backend.scheduler.submit(std::move(request)));
    }
    if (!order.stream)
        return {.json = dialect->reply(await_answers(std::move(jobs), {.still_wanted = http.connected}))};
    return {.events = [jobs = std::move(jobs), dialect = std::move(dialect)](const Sink& sink) mutable {
        stream_answers(std::move(jobs), *dialect, sink);
    }};
}

}  // namespace reprise::api
