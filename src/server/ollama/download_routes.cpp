#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "app/models/downloads.h"
#include "app/models/model_facts.h"
#include "app/models/model_names.h"
#include "base/key.h"
#include "server/http/errors.h"
#include "server/llamacpp/model_access.h"
#include "server/ollama/exchange.h"
#include "server/routes.h"

namespace reprise::server::ollama {
namespace {

constexpr std::chrono::milliseconds kProgressInterval{250};
constexpr std::string_view kSuccess = "{\"status\":\"success\"}\n";

std::string required_name(const Field& body) {
    std::string name = model_name_in(body);
    if (name.empty()) body["model"].refuse("is missing: give a model's name");
    return name;
}

/// Programs pull their model at each start, to be sure of it. One that is on this machine needs no download.
bool is_served(const app::ModelManager& models, std::string_view name) {
    const std::optional<app::ModelListing> listing = models.find(name);
    if (!listing || app::facts_of(*listing).path.empty() || !listing->entry->problem.empty()) return false;
    return models.serves_many() || app::plain_name(name) == listing->entry->name;
}

/// Clients keep a progress bar for each `digest`, and expect it to have this form.
Json progress_json(const app::DownloadState::File& file) {
    return {{"status", file.activity},
            {"digest", "sha256:" + to_hex(Hasher().text(file.activity).finish())},
            {"total", file.total},
            {"completed", file.done}};
}

/// Writes lines of progress until the download ends, and throws its failure. If the client leaves, the
/// download goes on.
void follow(const app::Download& download, const ResponseSink& sink) {
    size_t current = 0;
    for (bool is_running = true; is_running && sink.connected();) {
        const app::DownloadState state = download.wait(kProgressInterval);
        for (size_t index = current; index < state.files.size(); ++index) {
            sink.write(line_of(progress_json(state.files[index])));
            current = index;
        }
        if (state.failure) std::rethrow_exception(state.failure);
        is_running = state.phase == app::DownloadState::Phase::running;
    }
}

}  // namespace

HttpResponse post_pull(RequestContext& context, const HttpRequest& http) {
    require_model_management(http);
    const Json json = parse_body(http.body);
    const Field body(json);
    const std::string name = required_name(body);
    const bool streams = body["stream"].boolean_or(true);
    context.models.refresh();
    if (is_served(context.models, name)) return {.json = std::string(kSuccess)};
    if (!name.contains('/')) {
        throw Error(
            ErrorKind::not_found,
            fmt::format("model {:?} not found, and this server pulls only from Hugging Face: name a model "
                        "as hf.co/OWNER/REPO[:QUANT]",
                        name));
    }
    const std::shared_ptr<const app::Download> download =
        context.downloads.start(std::string(app::plain_name(name)));
    if (!streams) {
        follow(*download, {.write = [](std::string_view) {}, .connected = http.connected});
        return {.json = std::string(kSuccess)};
    }
    HttpResponse response{.stream_type = kNdjson};
    response.events = [download](const ResponseSink& sink) {
        try {
            sink.write(line_of({{"status", "pulling manifest"}}));
            follow(*download, sink);
            if (sink.connected()) sink.write(kSuccess);
        } catch (const std::exception& failure) {
            sink.write(error_response(failure, ErrorStyle::ollama).json + '\n');
        }
    };
    return response;
}

HttpResponse delete_model(RequestContext& context, const HttpRequest& http) {
    require_model_management(http);
    const Json json = parse_body(http.body);
    const std::string name = required_name(Field(json));
    // A single model answers to any name, so there the name must be that of a download.
    context.downloads.remove(context.models.serves_many() ? context.models.require(name).entry->name
                                                          : std::string(app::plain_name(name)));
    return {.json = std::string(kSuccess)};
}

}  // namespace reprise::server::ollama
