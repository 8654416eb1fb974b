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

/// How one API words the answers to an order: as a JSON reply, or as the text of server-sent events.
class Dialect {
public:
    explicit Dialect(app::GenerationRequest order) : order_(std::move(order)) {}
    virtual ~Dialect() = default;

    [[nodiscard]] const app::GenerationRequest& order() const { return order_; }

    /// For `writer` to write, while this and the answers last.
    [[nodiscard]] virtual Json reply(std::span<const app::GenerationResult> answers,
                                     JsonWriter& writer) const = 0;

    /// A stream is the opening; each answer's updates and ending, mixed with the others'; and the closing or
    /// a failure. Any of them may be no event at all.
    virtual std::string opening_events() { return {}; }

    /// For the newest piece of an answer so far or, before the first, for progress on its prompt. The members
    /// of `extras` go into the event.
    virtual std::string update_events(size_t index, const app::GenerationResult& so_far,
                                      const Json& extras) = 0;

    virtual std::string ending_events(size_t index, const app::GenerationResult& answer) = 0;
    virtual std::string closing_events(std::span<const app::GenerationResult> /*answers*/) { return {}; }
    virtual std::string failure_events(const std::exception& failure);

    /// An event that changes nothing, for a stream that has been silent. Some clients take no comment for
    /// one.
    virtual std::string heartbeat_event() = 0;

    /// Whether its clients recognise an overflow only as a failure within the stream.
    [[nodiscard]] virtual bool streams_overflow() const { return false; }

protected:
    /// An event of one line of data.
    static std::string event(std::string_view data);

    /// The same, named by the `type` that is also its data's first member.
    static std::string typed_event(std::string_view type, const Json& members);

private:
    app::GenerationRequest order_;
};

}  // namespace reprise::server
