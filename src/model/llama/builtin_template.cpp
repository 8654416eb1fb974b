#include "model/llama/builtin_template.h"

#include <llama.h>

#include <tuple>

#include "base/error.h"

namespace reprise::model {

std::vector<std::string> BuiltinTemplate::builtin_names() {
    std::vector<const char*> names(static_cast<size_t>(llama_chat_builtin_templates(nullptr, 0)));
    llama_chat_builtin_templates(names.data(), names.size());
    return {names.begin(), names.end()};
}

void BuiltinTemplate::require_known() const {
    const Turn greeting{.role = "user", .content = "Hello"};
    std::ignore = render({&greeting, 1});
}

std::string BuiltinTemplate::render(std::span<const Turn> turns, bool opens_answer) const {
    std::vector<llama_chat_message> messages;
    for (const Turn& turn : turns) {
        messages.push_back({.role = turn.role.c_str(), .content = turn.content.c_str()});
    }
    const auto render_into = [&](std::string& text) {
        return llama_chat_apply_template(source_.c_str(), messages.data(), messages.size(), opens_answer,
                                         text.data(), static_cast<int32_t>(text.size()));
    };
    std::string text;
    const int32_t length = render_into(text);
    if (length < 0) {
        throw Error(ErrorKind::unsupported,
                    "this model's chat template is not one of the built-in formats: name the nearest with "
                    "--chat-template, such as chatml or llama3");
    }
    text.resize(static_cast<size_t>(length));
    render_into(text);
    return text;
}

}  // namespace reprise::model
