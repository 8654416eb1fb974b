#include "chat/message.h"

#include <array>
#include <utility>

namespace reprise::chat {

std::string_view name(Role role) {
    constexpr std::array kNames{"system", "user", "assistant", "tool"};
    return kNames.at(std::to_underlying(role));
}

}  // namespace reprise::chat
