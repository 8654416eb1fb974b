#include <cstdlib>
#include <format>
#include <iostream>
#include <utility>

#include "api/answer.h"
#include "api/generation.h"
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

/// Streams text, and ends its last line however the answer ends.
class Output {
public:
    explicit Output(std::ostream& stream) : stream_(stream) {}
    Output(const Output&) = delete;
    Output& operator=(const Output&) = delete;
    ~Output() { end_line(); }

    void write(std::string_view text) {
        if (text.empty()) return;
        line_open_ = !text.ends_with('\n');
        if (!(stream_ << text << std::flush)) {
            throw Error(Fault::unavailable, std::format("cannot write the answer: {}", errno_text()));
        }
    }

    void end_line() {
        if (std::exchange(line_open_, false)) stream_ << '\n' << std::flush;
    }

private:
    std::ostream& stream_;
    bool line_open_ = false;
};

struct Question {
    scheduler::Request request;
    chat::ReplyForm form;
};

/// The text goes where a stored document would, before the question, so that all questions share its state.
Question make_question(const Options& options, const LoadedModel& loaded, const std::string& text) {
    const chat::Rendering rendering = chat::render_chat(
        loaded.chat_template,
        {.messages = {{.role = chat::Role::user, .parts = {{.text = kLeadIn + options.question}}}},
         .documents = {{.text = text}},
         .variables = options.defaults.template_variables});
    Question question{.request = {.max_tokens = options.defaults.max_tokens,
                                  .sampling = options.defaults.sampling,
                                  .speculation = options.defaults.speculation},
                      .form = {.format = loaded.chat_template.format(),
                               .expectation = {.extracts_reasoning = options.defaults.extracts_reasoning,
                                               .opening = std::string(rendering.opening())}}};
    api::set_prompt(question.request, chat::tokenize(loaded.model.vocabulary(), rendering));
    question.request.message_starts.clear();  // No turn follows.
    api::preserve_markers(question.request, question.form.format, loaded.model.vocabulary());
    return question;
}

/// The answer goes to stdout, and the model's reasoning to stderr.
scheduler::Summary print_answer(const Options& options, const LoadedModel& loaded, const Question& question) {
    const std::string activity = "Reading " + options.file.filename().string();
    ProgressBar bar(ProgressBar::Unit::tokens);
    Output output(std::cout);
    Output reasoning(std::cerr);
    chat::Reply reply(question.form);
    const auto print = [&](const std::vector<chat::Reply::Change>& changes) {
        bar.clear();
        if (options.json) return;
        for (const chat::Reply::Change& change : changes) {
            const bool is_reasoning = reply.blocks()[change.block].kind == chat::Reply::Kind::reasoning;
            if (!is_reasoning) reasoning.end_line();
            (is_reasoning ? reasoning : output).write(change.text);
        }
    };
    const api::Answer answer = api::await_answer(
        loaded.runtime.scheduler().submit(question.request),
        {.still_wanted = [] { return stop_signal() == 0; },
         .on_progress =
             [&](const scheduler::Progress& progress) {
                 bar.update(activity, progress.done, progress.total);
             },
         .on_piece = [&](const scheduler::Piece& piece) { print(reply.read(piece.text)); }});
    print(reply.finish());
    if (options.json) {
        const api::OpenAiChatDialect dialect({.prompts = {question.request}}, question.form,
                                             loaded.model.vocabulary(), {.model_name = loaded.name});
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
        std::cerr << report(print_answer(options, loaded, make_question(options, loaded, text)));
        return EXIT_SUCCESS;
    } catch (const Error&) {
        if (stop_signal() == 0) throw;
        std::cerr << "Stopped. The next question goes on from what has been read.\n";
        return kSignalStatus + stop_signal();
    }
}

}  // namespace reprise::cli
