#pragma once

#include <cstdlib>
#include <initializer_list>
#include <optional>
#include <string>

namespace reprise {

/// The value of the first of these environment variables that is set and not empty.
inline std::optional<std::string> env_var(std::initializer_list<const char*> names) {
    for (const char* name : names) {
        const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): only main() sets any.
        if (value != nullptr && *value != '\0') return value;
    }
    return std::nullopt;
}

}  // namespace reprise
