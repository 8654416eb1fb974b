#pragma once

#include <cstddef>
#include <ctime>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "chat/jinja/errors.h"
#include "chat/jinja/text.h"
#include "chat/jinja/value.h"

namespace reprise::jinja {

/// A render that would exceed one of the limits throws an Error. No real conversation comes near them.
struct RenderOptions {
    /// Bounds time. A step is a statement, an operation, an item visited, or some bytes searched.
    size_t max_steps = 100'000'000;
    /// Bounds the stack: statements, expressions, calls and values inside one another, all counted together.
    size_t max_depth = 1000;
    /// Bounds the output, and any other single string.
    size_t max_output_bytes = size_t{128} << 20;
    /// Bounds memory: all strings and containers made, whether or not they were freed since.
    size_t max_allocated_bytes = size_t{1} << 30;

    /// The time that `strftime_now` shows, as local time. If absent, it is the current time.
    std::optional<std::time_t> now;
};

struct Program;

/// A Jinja template, which renders as Python's jinja2 does when transformers sets it up for a chat.
/// Copies share the parsed form. Every Error is `ErrorKind::invalid` and, but for Raised, names the line.
///
/// Added, since templates written for llama.cpp use them: the filter `from_json`, `tojson` of a generator,
/// the tag `do`, and the methods that change a list or dict, on those that the template made itself.
///
/// Left out:
/// - The tags `extends`, `include`, `import`, `from` and `autoescape`, and `\N{...}` in strings.
/// - The filters `filesizeformat`, `pprint`, `random`, `striptags`, `urlize`, `wordwrap` and `xmlattr`;
/// `lipsum`.
/// - Bytes, sets, complex numbers, methods of numbers, and arithmetic on integers beyond 64 bits.
/// - Python's names for what has no literal: a range, generator or dict view prints as a list.
///
/// Different: an unknown filter or test fails only when it is reached. `map` and `select` do all their work
/// at once. A loop or macro that reads a variable before an outer scope sets it sees the value from further
/// out, where jinja2 gives undefined.
class Template {
public:
    /// Throws an Error if `source` is not a template.
    explicit Template(std::string_view source);

    /// `variables` is a dict, and is never changed. Any number of threads may call this at once.
    [[nodiscard]] Text render(const Value& variables, const RenderOptions& options = {}) const;

private:
    std::shared_ptr<const Program> program_;
};

}  // namespace reprise::jinja
