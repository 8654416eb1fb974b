#pragma once

#include <cstdint>
#include <string>

#include "base/error.h"

namespace reprise::jinja {

/// The error that a template raises with `raise_exception`. The message is the template's, with nothing
/// added.
class Raised : public Error {
public:
    explicit Raised(const std::string& message) : Error(ErrorKind::invalid, message) {}
};

/// For code that does not know where in the template it is. The interpreter adds the line.
[[noreturn]] inline void fail(const std::string& message) {
    throw Error(ErrorKind::invalid, message);
}

[[noreturn]] inline void fail_at(uint32_t line, const std::string& message) {
    fail("template line " + std::to_string(line) + ": " + message);
}

}  // namespace reprise::jinja
