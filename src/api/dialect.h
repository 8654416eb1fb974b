#pragma once

#include <cstddef>
#include <exception>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "api/answer.h"
#include "api/json.h"
#include "api/order.h"

namespace reprise::api {

/// How one API words the answers to an order: as a JSON reply, or as the text of server-sent events.
class Dialect {
public:
    explicit Dialect(Order order) : order_(std::move(order)) {}
    virtual ~Dialect() = default;

    [[nodiscard]] const Order& order() const { return order_; }

    [[nodiscard]] virtual std::string reply(std::span<const Answer> answers) const = 0;

    /// A stream is the opening; each answer's updates and ending, mixed with the others'; and the closing or
    /// a failure. Any of them may be no event at all.
    [[nodiscard]] virtual std::string opening_events() const { return {}; }

    /// For the newest piece of an answer so far or, before the first, for progress on its prompt. The members
    /// of `extras` go into the event.
    [[nodiscard]] virtual std::string update_events(size_t index, const Answer& so_far,
                                                    const Json& extras) const = 0;

    [[nodiscard]] virtual std::string ending_events(size_t index, const Answer& answer) const = 0;
    [[nodiscard]] virtual std::string closing_events(std::span<const Answer> /*answers*/) const { return {}; }
    [[nodiscard]] virtual std::string failure_events(const std::exception& failure) const;

protected:
    /// An event of one line of data.
    static std::string event(std::string_view data);

private:
    Order order_;
};

}  // namespace reprise::api
