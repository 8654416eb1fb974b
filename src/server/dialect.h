#pragma once

#include <cstddef>
#include <exception>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "app/generation.h"
#include "app/generation_request.h"
#include "server/http/json.h"
#include "server/http/json_writer.h"

namespace reprise::server {

/// How one API formats the results of a generation: as a JSON reply, or as the text of server-sent events.
class Dialect {
public:
    explicit Dialect(app::GenerationRequest generation) : generation_(std::move(generation)) {}
    virtual ~Dialect() = default;

    [[nodiscard]] const app::GenerationRequest& generation() const { return generation_; }

    /// Called once before reply(), which may itself be called more than once.
    virtual void conclude(std::span<const app::GenerationResult> /*answers*/) {}

    /// The whole reply. `writer` must write it while this object and the results still exist.
    [[nodiscard]] virtual Json reply(std::span<const app::GenerationResult> answers,
                                     JsonWriter& writer) const = 0;

    /// A stream has the opening events, then each answer's updates and ending, interleaved with those of the
    /// other answers, and last the closing or a failure. Any of these may be empty.
    virtual std::string opening_events() { return {}; }

    /// The events for an answer's newest token or, before the first token, for the progress of its prefill.
    /// The members of `extras` are added to the event.
    virtual std::string update_events(size_t index, const app::GenerationResult& so_far,
                                      const Json& extras) = 0;

    virtual std::string ending_events(size_t index, const app::GenerationResult& answer) = 0;
    virtual std::string closing_events(std::span<const app::GenerationResult> /*answers*/) { return {}; }
    virtual std::string failure_events(const std::exception& failure);

    /// An event that changes nothing, to keep a silent stream open. Some clients do not count an SSE comment
    /// as activity.
    virtual std::string heartbeat_event() = 0;

    /// Whether its clients recognise an overflow only as a failure within the stream.
    [[nodiscard]] virtual bool streams_overflow() const { return false; }

protected:
    /// An event of one line of data.
    static std::string event(std::string_view data);

    /// The same with an event name, `type`, which is also the first member of its data. If `members`
    /// has placeholders, `writer` must be the one that made them.
    static std::string typed_event(std::string_view type, const Json& members, JsonWriter* writer = nullptr);

private:
    app::GenerationRequest generation_;
};

}  // namespace reprise::server
