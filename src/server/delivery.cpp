#include "server/delivery.h"

#include <chrono>
#include <nlohmann/json.hpp>
#include <utility>
#include <variant>

#include "app/request_recorder.h"
#include "server/reply_parts.h"

namespace reprise::server {
namespace {

using Clock = std::chrono::steady_clock;

/// SDK wrappers drop `timings`, but let their users see headers.
constexpr const char* kReasonHeader = "X-Reprise-Cache-Reason";

/// How long a stream's headers wait for the cache to be searched. Clients time out on late ones.
constexpr std::chrono::milliseconds kHeaderPatience{500};

Json extras_for(const app::GenerationRequest& order, size_t index, const app::GenerationResult& so_far) {
    Json extras = Json::object();
    if (so_far.pieces.empty()) {
        if (!order.streams_progress) return extras;
        extras["prompt_progress"] = {{"total", order.prompt(index).size()},
                                     {"cache", so_far.summary.cached_tokens},
                                     {"processed", so_far.prompt_tokens()},
                                     {"time_ms", static_cast<int64_t>(so_far.summary.prompt_ms)}};
    }
    if (order.streams_timings) extras["timings"] = speeds_json(so_far.summary);
    return extras;
}

void stream_answers(std::vector<scheduler::RequestHandle> jobs, Dialect& dialect,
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
        write(dialect.update_events(index, so_far, extras_for(dialect.order(), index, so_far)));
    };
    const auto on_end = [&](size_t index, const app::GenerationResult& answer) {
        write(dialect.ending_events(index, answer));
    };
    try {
        write(dialect.opening_events());
        write(dialect.closing_events(
            recorder.await(dialect.order(), std::move(jobs),
                           {.still_wanted = still_wanted, .on_update = on_update, .on_end = on_end})));
    } catch (const std::exception& failure) {
        write(dialect.failure_events(failure));
    }
}

std::vector<scheduler::RequestHandle> submit(const app::GenerationRequest& order,
                                             const app::LoadedModel& loaded, const std::string& tenant) {
    std::vector<scheduler::RequestHandle> jobs;
    for (size_t index = 0; index < order.size(); ++index) {
        scheduler::Request request = order.request(index);
        request.tenant = tenant;
        jobs.push_back(loaded.scheduler.submit(std::move(request)));
    }
    return jobs;
}

std::string early_reason(scheduler::RequestHandle& job) {
    const std::optional<scheduler::Event> first = job.peek(kHeaderPatience);
    const auto* progress = first ? std::get_if<scheduler::PrefillProgress>(&*first) : nullptr;
    return std::string(progress == nullptr ? "pending" : cache::name(progress->reason));
}

HttpResponse start_stream(std::vector<scheduler::RequestHandle> jobs, std::unique_ptr<Dialect> dialect,
                          const app::RequestRecorder& recorder, std::chrono::seconds heartbeat) {
    HttpResponse response{.headers = {{kReasonHeader, early_reason(jobs.front())}}};
    response.events = [jobs = std::move(jobs), dialect = std::move(dialect), recorder,
                       heartbeat](const ResponseSink& sink) mutable {
        stream_answers(std::move(jobs), *dialect, recorder, sink, heartbeat);
    };
    return response;
}

}  // namespace

HttpResponse generate(RequestContext& context, const HttpRequest& http, std::unique_ptr<Dialect> dialect) {
    const app::GenerationRequest& order = dialect->order();
    const app::LoadedModel& loaded = *context.lease();
    const app::RequestRecorder recorder(loaded, context.cache.request_log(), http.tenant, http.path);
    std::vector<scheduler::RequestHandle> jobs;
    try {
        jobs = submit(order, loaded, http.tenant);
    } catch (const ContextOverflow& overflow) {
        if (!order.stream || !dialect->streams_overflow()) throw;
        std::string events = dialect->opening_events();
        events += dialect->failure_events(overflow);
        return {.events = [events](const ResponseSink& sink) { sink.write(events); }};
    }
    if (order.stream)
        return start_stream(std::move(jobs), std::move(dialect), recorder, loaded.defaults.heartbeat);
    std::vector<app::GenerationResult> answers =
        recorder.await(order, std::move(jobs), {.still_wanted = http.connected});
    const std::string reason(cache::name(answers.front().summary.reason));
    HttpResponse response =
        json_response([dialect = std::move(dialect), answers = std::move(answers)](JsonWriter& writer) {
            return dialect->reply(answers, writer);
        });
    response.headers[kReasonHeader] = reason;
    return response;
}

}  // namespace reprise::server
