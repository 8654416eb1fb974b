#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "chat/tools/format.h"

namespace reprise::tools {

/// Where a prompt leaves the model's reasoning.
struct Reasoning {
    enum class State : uint8_t {
        impossible,  ///< The format has none, or the content has begun.
        ahead,       ///< The model may open it.
        open,
        closed,
    };

    State state = State::impossible;
    std::string open;  ///< The marks around it, with the white space that the template writes.
    std::string close;
};

/// `opening` is as in Expectation.
Reasoning reasoning_after(const Format& format, std::string_view opening);

}  // namespace reprise::tools
