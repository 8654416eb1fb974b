#include "server/fields/guidance.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <utility>

namespace reprise::server {
namespace {

void add_guidance(std::string sentence, ChatRequest& request) {
    std::vector<chat::Message>& messages = request.conversation().messages;
    auto next =
        std::ranges::find_if(messages, [](const auto& one) { return one.role != chat::Role::system; });
    if (next == messages.begin()) next = messages.insert(next, {.role = chat::Role::system}) + 1;
    (next - 1)->parts.push_back({.text = std::move(sentence)});
}

}  // namespace

void read_verbosity(const Field& verbosity, ChatRequest& request) {
    const std::string level = verbosity.string_or("medium");
    if (level == "low") {
        add_guidance("Keep your answers brief.", request);
    } else if (level == "high") {
        add_guidance("Give thorough and detailed answers.", request);
    } else if (level != "medium") {
        verbosity.refuse(R"(must be "low", "medium" or "high")");
    }
}

void read_task_budget(const Field& budget, ChatRequest& request) {
    if (!budget) return;
    add_guidance(fmt::format("Finish the whole task within about {} tokens.", budget["total"].integer(1)),
                 request);
}

}  // namespace reprise::server
