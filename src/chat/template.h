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

/// A chat template, with its detected capabilities and tool-call format. It is thread-safe.
class ChatTemplate {
public:
    struct Options {
        /// Jinja, or the name of one of llama.cpp's built-in formats.
        std::string source;

        /// A separate Jinja template for conversations with tools, which some models have. May be empty.
        std::string tool_source;

        /// If false, `source` is used only to recognise a built-in format.
        bool runs_jinja = true;

        std::string bos_token;
        std::string eos_token;
        /// A fixed time for templates that render the date, in place of the current time.
        std::optional<std::time_t> now;
    };

    /// Does not throw for an unusable source, because the routes that need no template should still work.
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

    /// Throws an `invalid` Error if the template rejects the input, and also throws as require_usable() does.
    [[nodiscard]] jinja::Text render(const TemplateInput& input) const;

private:
    [[nodiscard]] jinja::Text render(const TemplateInput& input,
                                     const TemplateCapabilities& capabilities) const;

    Options options_;
    std::string error_;                       ///< Why the template is unusable, or empty.
    std::optional<jinja::Template> program_;  ///< Absent for a built-in format.
    tools::Format format_ = tools::Format::generic();
    TemplateCapabilities capabilities_;
    std::unique_ptr<const ChatTemplate> for_tools_;
};

}  // namespace reprise::chat
