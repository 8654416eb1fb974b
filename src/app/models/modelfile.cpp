#include "app/models/modelfile.h"

#include <algorithm>

namespace reprise::app {

void Modelfile::prepend_to(std::vector<chat::Message>& conversation) const {
    const auto first_turn = std::ranges::find_if(
        conversation, [](const chat::Message& message) { return message.role != chat::Role::system; });
    const bool has_system = first_turn != conversation.begin();
    conversation.insert_range(first_turn, messages);
    if (!has_system && !system.empty())
        conversation.insert(conversation.begin(), {.role = chat::Role::system, .parts = {{.text = system}}});
}

}  // namespace reprise::app
