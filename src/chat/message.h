#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace reprise::chat {

enum class Role : uint8_t { system, user, assistant, tool };

std::string_view name(Role role);

struct Message {
    Role role = Role::user;
    std::string content;
};

}  // namespace reprise::chat
