#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "core/error.h"
#include "jinja/options.h"
#include "jinja/text.h"
#include "jinja/value.h"

namespace reprise::jinja {

struct Program;

/// A template's own refusal, by `raise_exception`. The message is the template's, with nothing added.
class Raised : public Error {
public:
    explicit Raised(const std::string& message) : Error(Fault::invalid, message) {}
};

/// A Jinja template, which renders as Python's jinja2 does when transformers sets it up for a chat.
/// Copies share the parsed form. Every Error is `Fault::invalid` and, but for Raised, names the line.
class Template {
public:
    /// Throws an Error if `source` is not a template.
    explicit Template(std::string_view source);

    /// `variables` is a dict, and is never changed. Any number of threads may call this at once.
    [[nodiscard]] Text render(const Value& variables, const Options& options = {}) const;

private:
    std::shared_ptr<const Program> program_;
};

}  // namespace reprise::jinja
