#include "model/vocabulary/infill.h"

#include <llama.h>

#include <algorithm>

#include "base/error.h"

namespace reprise::model {
namespace {

size_t saturating_subtract(size_t value, size_t taken) {
    return value - std::min(value, taken);
}

TokenSpan last(TokenSpan tokens, size_t most) {
    return tokens.last(std::min(most, tokens.size()));
}

/// The repository format of Qwen2.5-Coder, where the model has its tokens. The fixed texts are those that
/// `llama-server` gives, so that a model completes alike on both.
Tokens project_tokens(const Vocabulary& vocabulary, const std::vector<FimInput::Snippet>& snippets) {
    const Token repository = llama_vocab_fim_rep(vocabulary.handle());
    const Token separator = llama_vocab_fim_sep(vocabulary.handle());
    Tokens tokens;
    const auto add = [&](std::string_view text) {
        tokens.append_range(vocabulary.tokenize(text, {.parse = false}));
    };
    const auto add_heading = [&](Token marker, const std::string& name) {
        if (marker == LLAMA_TOKEN_NULL) return;
        tokens.push_back(marker);
        add(name + '\n');
    };
    add_heading(repository, "myproject");
    for (const auto& [filename, text] : snippets) {
        add_heading(separator, filename);
        if (separator == LLAMA_TOKEN_NULL) add("\n\n--- snippet ---\n\n");
        add(text);
    }
    add_heading(separator, "filename");
    return tokens;
}

}  // namespace

Tokens infill_prompt(const Vocabulary& vocabulary, const FimInput& input, const InfillLayout& layout) {
    const llama_vocab* vocab = vocabulary.handle();
    Tokens prefix{llama_vocab_fim_pre(vocab)};
    Tokens suffix{llama_vocab_fim_suf(vocab)};
    const Token middle = llama_vocab_fim_mid(vocab);
    if (prefix.front() == LLAMA_TOKEN_NULL || suffix.front() == LLAMA_TOKEN_NULL ||
        middle == LLAMA_TOKEN_NULL) {
        throw Error(ErrorKind::unsupported,
                    "this model cannot infill, as it has no fill-in-the-middle (FIM) tokens: start the "
                    "server with a code model such as Qwen2.5-Coder, or use /completion");
    }
    const size_t quarter = layout.near / 4;
    prefix.append_range(last(input.before, 3 * quarter));
    prefix.append_range(input.line);
    suffix.append_range(
        TokenSpan(input.after)
            .first(std::min(input.after.size(), saturating_subtract(quarter, input.line.size() + 2))));

    // The snippets' budget does not depend on the text at the cursor, so they stay cached as the cursor
    // moves.
    constexpr size_t kMarkers = 4;
    const size_t near = std::max(layout.near, prefix.size() + suffix.size()) + kMarkers;
    const Tokens project = project_tokens(vocabulary, input.snippets);
    Tokens prompt(std::from_range,
                  last(project, saturating_subtract(layout.context, near + layout.reserved)));
    if (llama_vocab_get_add_bos(vocab)) prompt.push_back(llama_vocab_bos(vocab));
    prompt.append_range(layout.is_suffix_first ? suffix : prefix);
    prompt.append_range(layout.is_suffix_first ? prefix : suffix);
    prompt.push_back(middle);
    return prompt;
}

}  // namespace reprise::model
