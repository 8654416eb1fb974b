#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>

#include "chat/render.h"
#include "chat/template.h"
#include "documents/document.h"
#include "model/model.h"
#include "scheduler/engine_client.h"

namespace reprise::app {

/// Records in a request which version of a stored document it quotes, so that the request caches nothing if
/// that version is deleted or replaced meanwhile.
void stamp_version(scheduler::Request::Document& document, const documents::DocumentInfo& info);

/// Works out, for one model, the prefix that all prompts about a document share: the template's opening and
/// the document's text. `use` is "chat" or "completion". Any thread may call.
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

    /// A request that prefills the prefix and generates nothing. The caller must stamp its version. Throws
    /// ContextOverflow if not even an empty question about the document would fit.
    [[nodiscard]] scheduler::Request prefill_request(const std::string& tenant,
                                                     const chat::PromptDocument& document,
                                                     const std::string& use) const;
    /// The same for a stored document, with its version stamped.
    [[nodiscard]] scheduler::Request prefill_request(const std::string& tenant,
                                                     const documents::Document& document,
                                                     const std::string& use) const;

    /// The prefix, whether or not it fits the context. This takes many times the text's size in memory.
    [[nodiscard]] Tokens tokenize(std::string_view text, const std::string& use) const;

    /// The length of the prefix, found piece by piece in constant memory.
    [[nodiscard]] size_t count_tokens(std::string_view text, const std::string& use) const;

    /// A hash of everything but its text that a prefix depends on. It can change while the model is loaded,
    /// as at midnight if the template prints the date.
    [[nodiscard]] Key identity(const std::string& use) const;

private:
    [[nodiscard]] chat::Rendering render(const chat::PromptDocument& document, const std::string& use) const;
    [[nodiscard]] std::string preamble() const;

    const model::Model& model_;
    Key tokenizer_;
    const chat::ChatTemplate& chat_template_;
    const Variables& variables_;
    const scheduler::EngineClient& scheduler_;
};

}  // namespace reprise::app
