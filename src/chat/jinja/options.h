#pragma once

#include <cstddef>
#include <ctime>
#include <optional>

namespace reprise::jinja {

/// A render that would pass one of the limits throws an Error instead. No real conversation comes near them.
struct RenderOptions {
    /// Bounds time. A step is a statement, an operation, an item visited, or some bytes searched.
    size_t max_steps = 100'000'000;
    /// Bounds the stack: statements, expressions, calls and values inside one another, all counted together.
    size_t max_depth = 1000;
    /// Bounds the output, and any other single string.
    size_t max_output_bytes = size_t{128} << 20;
    /// Bounds memory: all strings and containers made, whether or not they were freed since.
    size_t max_allocated_bytes = size_t{1} << 30;

    /// What `strftime_now` shows, in local time. Absent means the present.
    std::optional<std::time_t> now;
};

}  // namespace reprise::jinja
