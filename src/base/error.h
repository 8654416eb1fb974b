#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

namespace reprise {

/// The class of a failure. The server maps it to an HTTP status, and the command line to an exit code.
enum class ErrorKind : uint8_t {
    invalid,      ///< The caller's input is wrong.
    not_found,    ///< What the caller named does not exist.
    unsupported,  ///< The input is valid, but Reprise cannot use it.
    unavailable,  ///< It may work later: the network, the disk, a shutdown.
    internal,     ///< A fault in Reprise or in the model.
};

/// A failure that a user can run into. The message says what was wrong and what to do about it. Broken
/// invariants are asserted instead.
class Error : public std::runtime_error {
public:
    Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
    [[nodiscard]] ErrorKind kind() const { return kind_; }

private:
    ErrorKind kind_;
};

/// A prompt that leaves no room in the context for output. Both counts are reported to the client.
class ContextOverflow : public Error {
public:
    /// `flag` is the one that would allow a longer prompt, if there is any.
    ContextOverflow(size_t prompt_tokens, size_t context_tokens, std::string_view flag = {});
    [[nodiscard]] size_t prompt_tokens() const { return prompt_tokens_; }
    [[nodiscard]] size_t context_tokens() const { return context_tokens_; }

private:
    size_t prompt_tokens_;
    size_t context_tokens_;
};

/// The text of the current `errno`.
std::string errno_text();

}  // namespace reprise
