#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "app/sections.h"
#include "chat/prompt.h"
#include "chat/render.h"
#include "chat/template.h"
#include "documents/document.h"
#include "model/model.h"
#include "scheduler/engine_client.h"

namespace reprise::app {

/// Records in a request which version of a stored document it quotes, so that the request caches nothing if
/// that version is deleted or replaced meanwhile.
void stamp_version(scheduler::Request::Document& document, const documents::DocumentInfo& info);

/// The start of all prompts about a document, or about one of its sections: the template's opening, and the
/// text.
struct DocumentPrefix {
    TextRange range;  ///< In the document's text.
    Tokens tokens;
    size_t text_begin = 0;  ///< The position of the text's first token.

    /// A request that prefills it and generates nothing. Its state is marked as that of the whole document,
    /// and so is removed with that.
    [[nodiscard]] scheduler::Request prefill_request(const std::string& tenant,
                                                     const documents::DocumentInfo& info) const;
};

/// Works out a document's prefixes for one model. `use` is "chat" or "completion". Any thread may call.
class DocumentPrefixes {
public:
    using Variables = std::map<std::string, std::string>;

    /// The references must outlive this. `tokenizer` is from tokenizer_identity().
    DocumentPrefixes(const model::Model& model, const Key& tokenizer, const chat::ChatTemplate& chat_template,
                     const Variables& variables, const scheduler::EngineClient& scheduler)
        : model_(model),
          tokenizer_(tokenizer),
          chat_template_(chat_template),
          variables_(variables),
          scheduler_(scheduler) {}

    /// One prefix for the whole text, if an empty question about it fits the context, and else one for each
    /// of its sections. Throws ContextOverflow if the chat template alone leaves no room for a section.
    [[nodiscard]] std::vector<DocumentPrefix> of(std::string_view text, const std::string& use) const;

    /// A hash of everything but its text that a prefix depends on. It can change while the model is loaded,
    /// as at midnight if the template prints the date.
    [[nodiscard]] Key identity(const std::string& use) const;

private:
    [[nodiscard]] chat::Prompt prompt_about(std::string_view text, const std::string& use) const;
    [[nodiscard]] size_t section_tokens(const std::string& use) const;
    [[nodiscard]] chat::Rendering render(const chat::PromptDocument& document, const std::string& use) const;
    [[nodiscard]] std::string preamble() const;

    const model::Model& model_;
    Key tokenizer_;
    const chat::ChatTemplate& chat_template_;
    const Variables& variables_;
    const scheduler::EngineClient& scheduler_;
};

}  // namespace reprise::app
