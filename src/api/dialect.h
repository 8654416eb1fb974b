#pragma once

#include <exception>
#include <string>
#include <string_view>

#include "api/answer.h"

namespace reprise::api {

/// How one API words the answer to one request: as a JSON reply, or as the text of server-sent events.
class Dialect {
public:
    virtual ~Dialect() = default;

    virtual std::string reply(const Answer& answer) = 0;

    /// A stream is the opening, each piece, and the closing or a failure. Any of them may be no event at all.
    virtual std::string opening_events() { return {}; }
    virtual std::string piece_events(const scheduler::Piece& piece) = 0;
    virtual std::string closing_events(const Answer& answer) = 0;
    virtual std::string failure_events(const std::exception& failure);

protected:
    /// An event of one line of data.
    static std::string event(std::string_view data);
};

}  // namespace reprise::api
