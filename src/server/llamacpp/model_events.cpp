#include "server/llamacpp/model_events.h"

#include <fmt/format.h>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <nlohmann/json.hpp>
#include <utility>
#include <variant>

#include "server/llamacpp/model_access.h"
#include "server/llamacpp/model_json.h"
#include "server/routes.h"

namespace reprise::server {
namespace {

using CatalogEvent = app::Downloads::Event;

std::string event_text(std::string_view model, const char* name, Json data = nullptr) {
    Json event = {{"model", model}, {"event", name}};
    if (!data.is_null()) event["data"] = std::move(data);
    return fmt::format("data: {}\n\n", to_text(event));
}

std::string event_text(const app::DownloadState& download) {
    if (download.phase == app::DownloadState::Phase::running)
        return event_text(download.name, "download_progress",
                          {{"progress", download_progress_json(download)}});
    if (download.failure) return event_text(download.name, "download_failed");
    return event_text(download.name, "download_finished", {{"id", download.listed_as}});
}

std::string event_text(const CatalogEvent& event) {
    if (event.kind == CatalogEvent::Kind::download) return event_text(event.download);
    return event.kind == CatalogEvent::Kind::removed ? event_text(event.download.name, "model_remove")
                                                     : event_text("*", "models_reload");
}

std::string event_text(const app::ModelListing& listing) {
    return event_text(listing.entry->name, "model_status", status_event_json(listing));
}

/// Passes events from the threads where they happen to one client's.
class ModelEventStream {
public:
    explicit ModelEventStream(const Services& services)
        : models_(services.models.watch([this](const app::ModelListing& listing) { push(listing); })),
          catalog_(services.downloads.watch([this](const CatalogEvent& event) { push(event); })) {}

    /// Until the client leaves or the server stops.
    void write_to(const ResponseSink& sink) {
        while (sink.connected()) {
            const std::deque<Event> events = take();
            if (events.empty()) sink.write(":\n\n");  // Proxies close a silent connection.
            for (const Event& event : events) {
                const auto* of_catalog = std::get_if<CatalogEvent>(&event);
                if (of_catalog != nullptr && of_catalog->kind == CatalogEvent::Kind::stopped) return;
                sink.write(std::visit([](const auto& each) { return event_text(each); }, event));
            }
        }
    }

private:
    using Event = std::variant<app::ModelListing, CatalogEvent>;

    static constexpr std::chrono::seconds kLongestSilence{10};

    /// A client that stalls cannot make the queue grow for long, as its connection then times out.
    void push(Event event) {
        const std::scoped_lock lock(mutex_);
        queue_.push_back(std::move(event));
        pushed_.notify_one();
    }

    std::deque<Event> take() {
        std::unique_lock lock(mutex_);
        pushed_.wait_for(lock, kLongestSilence, [&] { return !queue_.empty(); });
        return std::exchange(queue_, {});
    }

    std::mutex mutex_;
    std::condition_variable pushed_;
    std::deque<Event> queue_;
    std::shared_ptr<void> models_;
    std::shared_ptr<void> catalog_;
};

}  // namespace

HttpResponse stream_download(std::shared_ptr<const app::Download> download) {
    return {.events = [download = std::move(download)](const ResponseSink& sink) {
        app::DownloadState state;
        try {
            while (state.phase == app::DownloadState::Phase::running && sink.connected()) {
                state = download->wait(std::chrono::milliseconds(200));
                if (state.failure) std::rethrow_exception(state.failure);
                sink.write(event_text(state));
            }
        } catch (const std::exception& failure) {
            sink.write(fmt::format("data: {}\n\n", error_response(failure).json));
        }
    }};
}

HttpResponse get_model_events(RequestContext& context, const HttpRequest& /*request*/) {
    require_many_models(context);
    // It listens before the headers go out, so a client that has them misses nothing.
    return {.events = [stream = std::make_unique<ModelEventStream>(context)](const ResponseSink& sink) {
        stream->write_to(sink);
    }};
}

}  // namespace reprise::server
