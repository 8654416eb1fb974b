#pragma once

#include <chrono>
#include <string>

#include "server/http/json.h"
#include "server/request_context.h"

/// Ollama's API. docs/ollama.md describes it.
namespace reprise::server::ollama {

/// The media type of its streams, which have one JSON object on each line.
inline constexpr const char* kNdjson = "application/x-ndjson";

/// `value` as a line of a stream.
std::string line_of(const Json& value);

/// In RFC 3339.
std::string timestamp(std::chrono::system_clock::time_point time);

/// The body's `model`, or the `name` that older clients send. Empty if it has neither.
std::string model_name_in(const Field& body);

/// The part of a request that is common to the routes that run a model, and the part of the reply that is.
class Exchange {
public:
    /// Reads `model` and `keep_alive`, and starts the clock.
    explicit Exchange(const Field& body);

    /// Leases the model through `context`.
    const app::LoadedModel& lease(RequestContext& context);

    /// Serves a request that has no input: loads the model, or unloads it if `keep_alive` is zero. Returns
    /// the `done_reason`.
    const char* load_or_unload(RequestContext& context);

    /// The model's name as the client gave it.
    [[nodiscard]] const std::string& model() const { return model_; }

    /// `total_duration` until now, and `load_duration`.
    [[nodiscard]] Json durations() const;

private:
    using Clock = std::chrono::steady_clock;

    std::string model_;
    app::LeaseOptions options_;
    Clock::time_point start_ = Clock::now();
    std::chrono::nanoseconds load_time_{};
};

}  // namespace reprise::server::ollama
