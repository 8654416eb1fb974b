#pragma once

#include <string>
#include <utility>
#include <vector>

#include "chat/conversation.h"

namespace reprise::app {

/// What Ollama keeps beside a model's weights. Any member may be empty.
struct Modelfile {
    std::string digest;  ///< Of its manifest, in hex. Ollama shows it as the model's id.
    std::string system;
    std::vector<chat::Message> messages;
    std::string go_template;
    std::string license;
    /// Each value is spelled as in a Modelfile. `stop` may repeat.
    std::vector<std::pair<std::string, std::string>> parameters;

    /// Gives `conversation` the system prompt, unless it opens with its own, and then the messages.
    void prepend_to(std::vector<chat::Message>& conversation) const;
};

}  // namespace reprise::app
