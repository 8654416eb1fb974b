#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "server/each/job.h"
#include "server/each/run.h"
#include "server/each/table.h"
#include "server/http/errors.h"
#include "server/routes.h"

namespace reprise::server {
namespace {

/// One request's job, and the two forms of its reply.
class EachReply {
public:
    EachReply(RequestContext& context, const HttpRequest& http, const Field& body)
        : job_(context, http, body),
          table_(job_, body["citations"].boolean_or(false)),
          loaded_(context.model_for(body)) {}

    [[nodiscard]] Json whole(const std::function<bool()>& connected) const {
        Json rows = Json::array();
        run({.on_row = [&](Json row) { rows.push_back(std::move(row)); },
             .on_progress = [](const Json&) {},
             .still_wanted = connected});
        return {{"object", "list"}, {"columns", table_.columns()}, {"data", std::move(rows)}};
    }

    void stream(const ResponseSink& sink) const {
        const auto write = [&](std::string_view data) { sink.write(fmt::format("data: {}\n\n", data)); };
        const auto send = [&](const Json& event) { write(to_text(event)); };
        try {
            Json ids = Json::array();
            for (const documents::DocumentInfo& info : job_.documents()) ids.push_back(info.id);
            send({{"columns", table_.columns()}, {"documents", std::move(ids)}});
            run({.on_row = send, .on_progress = send, .still_wanted = sink.connected});
            write("[DONE]");
        } catch (const std::exception& failure) {
            write(error_response(failure).json);
        }
    }

private:
    using Clock = std::chrono::steady_clock;

    static constexpr std::chrono::milliseconds kPollInterval{50};

    struct Observer {
        std::function<void(Json)> on_row;
        std::function<void(const Json&)> on_progress;
        std::function<bool()> still_wanted;
    };

    void run(const Observer& observer) const {
        const Clock::time_point start = Clock::now();
        const std::chrono::seconds heartbeat = loaded_.defaults.heartbeat;
        EachRun answers(job_, loaded_.scheduler.properties().slots);
        std::optional<EachRun::Progress> reported;
        Clock::time_point reported_at;
        bool has_failures = false;
        for (size_t document = 0; document < job_.documents().size();) {
            const std::optional<std::vector<EachAnswer>> row = answers.next_row(kPollInterval);
            const EachRun::Progress progress = answers.progress();
            if (progress != reported || (heartbeat.count() > 0 && Clock::now() - reported_at >= heartbeat)) {
                reported = progress;
                reported_at = Clock::now();
                observer.on_progress({{"progress",
                                       {{"total", progress.total},
                                        {"resumed", progress.resumed},
                                        {"done", progress.done},
                                        {"time_ms", (reported_at - start) / std::chrono::milliseconds(1)}}}});
            }
            if (row) {
                has_failures |= std::ranges::any_of(*row, &EachAnswer::has_failed);
                observer.on_row(table_.row(document++, *row));
            }
            if (!observer.still_wanted()) throw Error(ErrorKind::unavailable, "the request was cancelled");
        }
        // After a failure they stay, so that another try asks only what failed.
        if (!has_failures) job_.drop_answers();
    }

    EachJob job_;
    EachTable table_;
    const app::LoadedModel& loaded_;
};

}  // namespace

HttpResponse post_each(RequestContext& context, const HttpRequest& http) {
    const Json json = parse_body(http.body);
    const Field body(json);
    const bool streams = body["stream"].boolean_or(false);
    auto reply = std::make_unique<const EachReply>(context, http, body);
    if (!streams) return {.json = to_text(reply->whole(http.connected))};
    return {.events = [reply = std::move(reply)](const ResponseSink& sink) { reply->stream(sink); }};
}

}  // namespace reprise::server
