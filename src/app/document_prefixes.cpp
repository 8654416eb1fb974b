#include "app/document_prefixes.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "app/context_limit.h"
#include "base/os/loaded_code.h"
#include "base/strings.h"

namespace reprise::app {
namespace {

DocumentPrefix prefix_of(chat::Prompt prompt, TextRange range) {
    const chat::DocumentEnd text = prompt.documents.empty() ? chat::DocumentEnd() : prompt.documents.front();
    prompt.tokens.resize(text.end);
    return {.range = range, .tokens = std::move(prompt.tokens), .text_begin = text.begin};
}

}  // namespace

void stamp_version(scheduler::Request::Document& document, const documents::DocumentInfo& info) {
    document.version = info.version;
    document.digest = from_hex<Key>(info.hash);
    document.fetched_at = info.fetched_at;
    document.is_private = info.is_shared == false;
}

scheduler::Request DocumentPrefix::prefill_request(const std::string& tenant,
                                                   const documents::DocumentInfo& info) const {
    scheduler::Request request{.prompt = tokens,
                               .tenant = tenant,
                               .max_tokens = 0,
                               .documents = {{.id = info.id, .end = tokens.size(), .begin = text_begin}}};
    stamp_version(request.documents.front(), info);
    return request;
}

std::vector<DocumentPrefix> DocumentPrefixes::of(std::string_view text, const std::string& use) const {
    const size_t context = scheduler_.properties().context;
    std::vector<DocumentPrefix> prefixes;
    if (!estimate_excess(model_.vocabulary(), {&text, 1}, context)) {
        chat::Prompt prompt = prompt_about(text, use);
        if (prompt.tokens.size() < context) {
            prefixes.push_back(prefix_of(std::move(prompt), {.begin = 0, .end = text.size()}));
            return prefixes;
        }
    }
    for (const TextRange range : cut_sections(text, model_.vocabulary(), section_tokens(use)))
        prefixes.push_back(prefix_of(prompt_about(range.of(text), use), range));
    if (prefixes.empty()) prefixes.emplace_back();  // It is all white space.
    return prefixes;
}

Key DocumentPrefixes::identity(const std::string& use) const {
    // Our own tokenizers and Jinja interpreter may change with any build.
    static const Key program = code_digest(documents::kUpload);
    Hasher hasher;
    hasher.value(program).value(tokenizer_).text(use);
    if (use != "chat") return hasher.finish();
    for (const auto& [name, value] : variables_) hasher.text(name).text(value);
    return hasher.text(chat_template_.source()).text(preamble()).finish();
}

chat::Prompt DocumentPrefixes::prompt_about(std::string_view text, const std::string& use) const {
    return chat::tokenize(model_.vocabulary(), render({.text = std::string(text)}, use));
}

/// A section leaves half of the context to the conversation. The context is rounded down, so that the cuts
/// stay when it follows the memory that happens to be free.
size_t DocumentPrefixes::section_tokens(const std::string& use) const {
    constexpr size_t kFewestTokens = 8;
    constexpr size_t kMostTokens = 8192;  // So that one can be prefilled while a question waits.
    const size_t context = scheduler_.properties().context;
    const size_t frame = prompt_about(".", use).tokens.size();
    if (frame + 2 * kFewestTokens > context)
        throw with_advice(ContextOverflow(frame + 2 * kFewestTokens, context), model_, scheduler_);
    const size_t share = std::bit_floor(context) / 2;
    return std::min(frame <= share / 2 ? share : std::bit_floor((context - frame) / 2), kMostTokens);
}

/// Renders an empty question about the document.
chat::Rendering DocumentPrefixes::render(const chat::PromptDocument& document, const std::string& use) const {
    if (use != "chat") return chat::render_completion("", {&document, 1});
    return chat::render_chat(
        chat_template_,
        {.messages = {{.role = chat::Role::user}}, .documents = {document}, .variables = variables_});
}

/// What the chat template prints up to the end of a sample, whose white space shows whether it trims.
std::string DocumentPrefixes::preamble() const try {
    const chat::Rendering sample = render({.text = " .\n"}, "chat");
    return sample.text.substr(0, sample.documents.empty() ? 0 : sample.documents.front().end);
} catch (const Error&) {
    return {};  // The template is unusable, so there are no prefixes for chat.
}

}  // namespace reprise::app
