#include "base/error.h"

#include <fmt/format.h>

#include <cerrno>
#include <system_error>

namespace reprise {

// Clients recognise an overflow by "exceeds the available context size" or "context_length_exceeded".
ContextOverflow::ContextOverflow(size_t prompt_tokens, size_t context_tokens, std::string_view flag)
    : Error(ErrorKind::invalid,
            fmt::format("the prompt ({} tokens) exceeds the available context size ({} tokens, answer "
                        "included): shorten it{}{} (context_length_exceeded)",
                        prompt_tokens, context_tokens, flag.empty() ? "" : " or raise ", flag)),
      prompt_tokens_(prompt_tokens),
      context_tokens_(context_tokens) {}

std::string errno_text() {
    return std::generic_category().message(errno);
}

}  // namespace reprise
