#pragma once

#include <cstddef>
#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

#include "chat/jinja/template.h"
#include "chat/tools/format.h"
#include "chat/tools/parser.h"
#include "families.h"

namespace reprise::tools {

/// An assistant's message.
struct Message {
    std::string reasoning;
    std::string content;
    std::vector<ToolCall> calls;
    bool is_in_call = false;

    bool operator==(const Message&) const = default;
    void add(const std::vector<Delta>& deltas);
};

std::ostream& operator<<(std::ostream& out, const Message& message);

/// Feeds `text` in pieces of `step` bytes, and checks each delta against the parser's contract.
Message parse(const Format& format, const TurnOptions& turn_options, std::string_view text, size_t step = 1);

Format format_of(std::string_view family_name);

/// `write` has a string `path`, and may have `body`, `append`, `ratio`, `rows` and `note`. `ping` has
/// nothing.
const std::vector<Tool>& sample_tools();

/// What a model writes, and what its prompt ended with.
struct Generation {
    std::string opening;
    std::string text;
};

/// Talks to a template as a server does.
class Chat {
public:
    explicit Chat(const Family& family);

    [[nodiscard]] const Format& format() const { return format_; }

    /// The message as the template prints it. A model of that template would write just that.
    [[nodiscard]] Generation generate(const Message& message, bool has_results = false) const;

    /// What follows the user's words in the prompt.
    [[nodiscard]] std::string opening(bool thinks) const;

private:
    [[nodiscard]] jinja::Value assistant(const Message& message) const;
    [[nodiscard]] std::string render(jinja::List answers, bool thinks) const;

    jinja::Template template_;
    Format format_;
};

}  // namespace reprise::tools
