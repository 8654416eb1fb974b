#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/error.h"
#include "chat/jinja/options.h"
#include "chat/jinja/text.h"
#include "chat/jinja/value.h"

namespace reprise::jinja {

struct Program;

/// A template's own refusal, by `raise_exception`. The message is the template's, with nothing added.
class Raised : public Error {
public:
    explicit Raised(const std::string& message) : Error(ErrorKind::invalid, message) {}
};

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
