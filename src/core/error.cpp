#include "core/error.h"

#include <cerrno>
#include <format>
#include <system_error>

namespace reprise {

// Clients recognise an overflow by "exceeds the available context size" or "context_length_exceeded".
ContextOverflow::ContextOverflow(size_t prompt_tokens, size_t context_tokens)
    : Error(Fault::invalid,
            std::format("the prompt ({} tokens) exceeds the available context size ({} tokens, answer "
                        "included): shorten it or raise -c (context_length_exceeded)",
                        prompt_tokens, context_tokens)),
      prompt_tokens_(prompt_tokens),
      context_tokens_(context_tokens) {}

std::string errno_text() {
    return std::generic_category().message(errno);
}

}  // namespace reprise
