#include "server/delivery.h"

#include <chrono>
#include <nlohmann/json.hpp>
#include <utility>
#include <variant>

#include "app/context_limit.h"
#include "app/request_recorder.h"
#include "server/reply_parts.h"

namespace reprise::server {
namespace {

using Clock = std::chrono::steady_clock;

/// SDK wrappers drop `timings`, but let their users see headers.
constexpr const char* kReasonHeader = "X-Reprise-Cache-Reason";

/// How long a stream's headers wait for the cache to be searched. Clients time out on late ones.
constexpr std::chrono::milliseconds kHeaderTimeout{500};

Json extras_for(const app::GenerationRequest& generation, size_t index, const app::GenerationResult& so_far) {
    Json extras = Json::object();
    if (so_far.tokens.empty()) {
        if (!generation.streams_progress) return extras;
        extras["prompt_progress"] = {{"total", generation.prompt(index).size()},
                                     {"cache", so_far.summary.cached_tokens},
                                     {"processed", so_far.prompt_tokens()},
                                     {"time_ms", static_cast<int64_t>(so_far.summary.prompt_ms)}};
    }
    if (generation.streams_timings) extras["timings"] = speeds_json(so_far.summary);
    return extras;
}

void stream_answers(std::vector<scheduler::RequestHandle> handles, Dialect& dialect,
                    const app::RequestRecorder& recorder, const ResponseSink& sink,
                    std::chrono::seconds heartbeat) {
    Clock::time_point last_event = Clock::now();
    const auto write = [&](const std::string& events) {
        if (!events.empty()) last_event = Clock::now();
        sink.write(events);
    };
    const auto still_wanted = [&] {
        if (heartbeat.count() > 0 && Clock::now() - last_event >= heartbeat) write(dialect.heartbeat_event());
        return sink.connected();
    };
    const auto on_update = [&](size_t index, const app::GenerationResult& so_far) {
        write(dialect.update_events(index, so_far, extras_for(dialect.generation(), index, so_far)));
    };
    const auto on_end = [&](size_t index, const app::GenerationResult& answer) {
        write(dialect.ending_events(index, answer));
    };
    try {
        write(dialect.opening_events());
        write(dialect.closing_events(
            recorder.await(dialect.generation(), std::move(handles),
                           {.still_wanted = still_wanted, .on_update = on_update, .on_end = on_end})));
    } catch (const std::exception& failure) {
        write(dialect.failure_events(failure));
    }
}

std::vector<scheduler::RequestHandle> submit(const app::GenerationRequest& generation,
                                             const app::LoadedModel& loaded, const std::string& tenant) {
    std::vector<scheduler::RequestHandle> handles;
    for (size_t index = 0; index < generation.size(); ++index) {
        scheduler::Request request = generation.request(index);
        request.tenant = tenant;
        handles.push_back(loaded.scheduler.submit(std::move(request)));
    }
    return handles;
}

std::string early_reason(scheduler::RequestHandle& handle) {
    const std::optional<scheduler::Event> first = handle.peek(kHeaderTimeout);
    const auto* progress = first ? std::get_if<scheduler::PrefillProgress>(&*first) : nullptr;
    return std::string(progress == nullptr ? "pending" : cache::name(progress->reason));
}

HttpResponse start_stream(std::vector<scheduler::RequestHandle> handles, std::unique_ptr<Dialect> dialect,
                          const app::RequestRecorder& recorder, std::chrono::seconds heartbeat) {
    HttpResponse response{.headers = {{kReasonHeader, early_reason(handles.front())}}};
    response.events = [handles = std::move(handles), dialect = std::move(dialect), recorder,
                       heartbeat](const ResponseSink& sink) mutable {
        stream_answers(std::move(handles), *dialect, recorder, sink, heartbeat);
    };
    return response;
}

}  // namespace

HttpResponse generate(RequestContext& context, const HttpRequest& http, std::unique_ptr<Dialect> dialect) {
    const app::GenerationRequest& generation = dialect->generation();
    const app::LoadedModel& loaded = *context.lease();
    const app::RequestRecorder recorder(loaded, context.cache.request_log(), http.tenant, http.path);
    std::vector<scheduler::RequestHandle> handles;
    try {
        handles = submit(generation, loaded, http.tenant);
    } catch (const ContextOverflow& overflow) {
        if (!generation.stream || !dialect->streams_overflow()) throw;
        std::string events = dialect->opening_events();
        events += dialect->failure_events(app::with_advice(overflow, loaded.model, loaded.scheduler));
        return {.events = [events](const ResponseSink& sink) { sink.write(events); }};
    }
    if (generation.stream)
        return start_stream(std::move(handles), std::move(dialect), recorder, loaded.defaults.heartbeat);
    std::vector<app::GenerationResult> answers =
        recorder.await(generation, std::move(handles), {.still_wanted = http.connected});
    dialect->conclude(answers);
    const std::string reason(cache::name(answers.front().summary.reason));
    HttpResponse response =
        json_response([dialect = std::move(dialect), answers = std::move(answers)](JsonWriter& writer) {
            return dialect->reply(answers, writer);
        });
    response.headers[kReasonHeader] = reason;
    return response;
}

}  // namespace reprise::server
