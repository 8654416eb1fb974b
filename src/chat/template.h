#pragma once

#include <ctime>
#include <memory>
#include <optional>
#include <string>

#include "chat/capabilities.h"
#include "chat/jinja/template.h"
#include "chat/template_input.h"
#include "chat/tools/format.h"

namespace reprise::chat {

/// A chat template, and what has been learnt of it. Any thread may use it.
class ChatTemplate {
public:
    struct Options {
        /// Jinja, or the name of one of llama.cpp's built-in formats.
        std::string source;

        /// Jinja to use in its place for a conversation with tools, as some models have. May be empty.
        std::string tool_source;

        /// If not, `source` only serves to recognise a built-in format.
        bool runs_jinja = true;

        std::string bos_token;
        std::string eos_token;
        std::optional<std::time_t> now;  ///< What a template that prints the date is told, if not the truth.
    };

    /// A source that cannot be used is no reason to refuse other work, so this does not throw.
    explicit ChatTemplate(Options options);

    [[nodiscard]] const std::string& source() const { return options_.source; }

    /// Throws an Error that says what to do, if the source cannot be used.
    void require_usable() const;

    /// The template for a conversation: this one, or the one for tools.
    [[nodiscard]] const ChatTemplate& choose(bool has_tools) const {
        return has_tools && for_tools_ ? *for_tools_ : *this;
    }

    [[nodiscard]] const tools::Format& format() const { return format_; }
    [[nodiscard]] const TemplateCapabilities& capabilities() const { return capabilities_; }

    /// Throws an `invalid` Error if the template refuses the script, and as require_usable() does.
    [[nodiscard]] jinja::Text print(const TemplateInput& script) const;

private:
    [[nodiscard]] jinja::Text print(const TemplateInput& script,
                                    const TemplateCapabilities& capabilities) const;

    Options options_;
    std::string fault_;                       ///< Why it cannot be used.
    std::optional<jinja::Template> program_;  ///< Absent for a built-in format.
    tools::Format format_ = tools::Format::generic();
    TemplateCapabilities capabilities_;
    std::unique_ptr<const ChatTemplate> for_tools_;
};

}  // namespace reprise::chat
