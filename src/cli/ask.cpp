#include <cstdlib>
#include <format>
#include <iostream>

#include "api/answer.h"
#include "api/openai_dialect.h"
#include "chat/prompt.h"
#include "cli/commands.h"
#include "cli/loaded_model.h"
#include "cli/progress_bar.h"
#include "cli/signals.h"
#include "core/error.h"
#include "core/utf8.h"
#include "documents/text.h"

namespace reprise::cli {
namespace {

/// Shells report a command that a signal ended as this plus the signal's number.
constexpr int kSignalStatus = 128;

/// Without this, a small model may take "What is this about?" for a question about nothing.
constexpr const char* kLeadIn = "Based on the text above: ";

/// Streams text to stdout, and ends its last line however the answer ends.
class Output {
public:
    Output() = default;
    Output(const Output&) = delete;
    Output& operator=(const Output&) = delete;
    ~Output() {
        if (line_open_) std::cout << '\n' << std::flush;
    }

    void write(std::string_view text) {
        if (text.empty()) return;
        line_open_ = !text.ends_with('\n');
        if (!(std::cout << text << std::flush)) {
            throw Error(Fault::unavailable, std::format("cannot write the answer: {}", errno_text()));
        }
    }

private:
    bool line_open_ = false;
};

/// The text goes where a stored document would, before the question, so that all questions share its state.
scheduler::Request make_request(const Options& options, const LoadedModel& loaded, const std::string& text) {
    const chat::Message question{.role = chat::Role::user, .content = kLeadIn + options.question};
    const chat::Rendering rendering = chat::render_chat(loaded.chat_template, {question}, {&text, 1});
    chat::Prompt prompt = chat::tokenize(loaded.model.vocabulary(), rendering);
    return {.prompt = std::move(prompt.tokens),
            .max_tokens = options.defaults.max_tokens,
            .sampling = options.defaults.sampling,
            .documents = {{.end = prompt.document_ends.front()}}};
}

scheduler::Summary print_answer(const Options& options, const LoadedModel& loaded,
                                const scheduler::Request& request) {
    const std::string activity = "Reading " + options.file.filename().string();
    ProgressBar bar(ProgressBar::Unit::tokens);
    Output output;
    const api::Answer answer = api::await_answer(loaded.runtime.scheduler().submit(request),
                                                 {.still_wanted = [] { return stop_signal() == 0; },
                                                  .on_progress =
                                                      [&](const scheduler::Progress& progress) {
                                                          bar.update(activity, progress.done, progress.total);
                                                      },
                                                  .on_piece =
                                                      [&](const scheduler::Piece& piece) {
                                                          bar.clear();
                                                          if (!options.json) output.write(piece.text);
                                                      }});
    if (options.json) {
        const api::OpenAiDialect dialect({.prompts = {request}}, loaded.model.vocabulary(),
                                         {.model_name = loaded.name});
        output.write(dialect.reply({&answer, 1}));
    }
    return answer.summary;
}

std::string report(const scheduler::Summary& summary) {
    const std::string from = summary.cached_tokens > 0 ? std::format(" from {}", name(summary.source)) : "";
    return std::format(
        "Reused {} of {} tokens{} and read {} in {:.2f} s.{}\n", summary.cached_tokens,
        summary.cached_tokens + summary.computed_tokens, from, summary.computed_tokens,
        summary.prompt_ms / 1000,
        summary.stop == scheduler::Stop::context_full ? " The answer filled the context: raise -c." : "");
}

}  // namespace

int ask(const Options& options) {
    if (options.question.empty() || !utf8::is_valid(options.question)) {
        throw Error(Fault::invalid, "the question must be text in UTF-8, and not empty");
    }
    const std::string text = documents::read_text(options.file);
    const LoadedModel loaded(options);
    catch_stop_signals();
    try {
        std::cerr << report(print_answer(options, loaded, make_request(options, loaded, text)));
        return EXIT_SUCCESS;
    } catch (const Error&) {
        if (stop_signal() == 0) throw;
        std::cerr << "Stopped. The next question goes on from what has been read.\n";
        return kSignalStatus + stop_signal();
    }
}

}  // namespace reprise::cli
