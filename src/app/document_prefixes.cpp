#include "app/document_prefixes.h"

#include <algorithm>
#include <utility>

#include "app/context_limit.h"
#include "base/os/loaded_code.h"
#include "base/strings.h"
#include "base/utf8.h"
#include "chat/prompt.h"

namespace reprise::app {
namespace {

size_t document_end(const chat::Prompt& prompt) {
    return prompt.documents.empty() ? 0 : prompt.documents.front().end;
}

/// The nearest position at or before `position` that is not inside a character.
size_t character_start(std::string_view text, size_t position) {
    return position >= text.size() ? text.size() : position - utf8::unfinished_tail(text.substr(0, position));
}

}  // namespace

void stamp_version(scheduler::Request::Document& document, const documents::DocumentInfo& info) {
    document.version = info.version;
    document.digest = from_hex<Key>(info.hash);
    document.fetched_at = info.fetched_at;
    document.is_private = info.is_shared == false;
}

scheduler::Request DocumentPrefixes::prefill_request(const std::string& tenant,
                                                     const chat::PromptDocument& document,
                                                     const std::string& use) const try {
    const size_t context = scheduler_.properties().context;
    require_room(model_.vocabulary(), {{document.text}}, context);
    chat::Prompt prompt = chat::tokenize(model_.vocabulary(), render(document, use));
    if (prompt.tokens.size() >= context) throw ContextOverflow(prompt.tokens.size(), context);
    const size_t end = document_end(prompt);
    const size_t begin = prompt.documents.empty() ? 0 : prompt.documents.front().begin;
    prompt.tokens.resize(end);
    return {.prompt = std::move(prompt.tokens),
            .tenant = tenant,
            .max_tokens = 0,
            .documents = {{.id = document.id, .end = end, .begin = begin}}};
} catch (const ContextOverflow& overflow) {
    throw with_advice(overflow, model_, scheduler_);
}

scheduler::Request DocumentPrefixes::prefill_request(const std::string& tenant,
                                                     const documents::Document& document,
                                                     const std::string& use) const {
    scheduler::Request request =
        prefill_request(tenant, chat::PromptDocument{.id = document.info.id, .text = document.text}, use);
    stamp_version(request.documents.front(), document.info);
    return request;
}

Tokens DocumentPrefixes::tokenize(std::string_view text, const std::string& use) const {
    chat::Prompt prompt = chat::tokenize(model_.vocabulary(), render({.text = std::string(text)}, use));
    prompt.tokens.resize(document_end(prompt));
    return std::move(prompt.tokens);
}

// A piece counts for the tokens that it adds to the text just before it. The template's opening and the word
// that the cut divides are in both counts, and so cancel out.
size_t DocumentPrefixes::count_tokens(std::string_view text, const std::string& use) const {
    constexpr size_t kPieceBytes = 128 * 1024UZ;
    constexpr size_t kOverlapBytes = 1024;
    const auto count = [&](size_t begin, size_t end) {
        return tokenize(text.substr(begin, end - begin), use).size();
    };
    size_t done = character_start(text, kPieceBytes);
    size_t tokens = count(0, done);
    while (done < text.size()) {
        const size_t overlap = character_start(text, done - kOverlapBytes);
        const size_t end = character_start(text, done + kPieceBytes);
        tokens = tokens + count(overlap, end) - count(overlap, done);
        done = end;
    }
    return tokens;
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
