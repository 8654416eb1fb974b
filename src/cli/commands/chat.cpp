#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <iostream>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "base/env_var.h"
#include "base/error.h"
#include "base/log.h"
#include "cli/commands/commands.h"
#include "cli/commands/inputs.h"
#include "cli/commands/pictures.h"
#include "cli/commands/saved_chats.h"
#include "cli/commands/stored_inputs.h"
#include "cli/commands/streamed_answer.h"
#include "cli/exit_status.h"
#include "cli/signals.h"
#include "cli/terminal/line_editor.h"
#include "cli/terminal/terminal.h"

namespace reprise::cli {
namespace {

constexpr const char* kHelp = R"(/image FILE  Show a picture with the next question
/retry       Answer the last question again
/undo        Forget the pictures that wait for a question, or else the last question and its answer
/exit        Leave, as Ctrl-D does
Ctrl-C stops an answer. A line that ends in \ goes on, as do all between two lines of """.)";

constexpr const char* kInputIsForMessages =
    "chat reads its messages from the standard input: name a file, or use `ask`";

constexpr std::string_view kFence = R"(""")";

/// Where the user's messages come from: a terminal, or lines on a pipe.
class MessageReader {
public:
    MessageReader() {
        if (LineEditor::is_usable()) editor_.emplace();
    }

    [[nodiscard]] bool is_interactive() const { return editor_.has_value(); }

    /// Nothing at the end of input, or after a stop signal.
    std::optional<std::string> read_message() {
        std::optional<std::string> message = read_line("> ");
        if (message == kFence) return read_fenced();
        while (message && message->ends_with('\\')) {
            const std::optional<std::string> more = read_line(". ");
            if (!more) return stop_signal() == 0 ? message : std::nullopt;
            message->back() = '\n';
            *message += *more;
        }
        return message;
    }

    void remember(const std::string& message) {
        if (editor_ && !message.empty()) editor_->remember(message);
    }

private:
    std::optional<std::string> read_fenced() {
        std::vector<std::string> lines;
        for (std::optional<std::string> line; (line = read_line(". ")) && line != kFence;)
            lines.push_back(*line);
        return stop_signal() == 0 ? std::optional(joined(lines, "\n")) : std::nullopt;
    }

    std::optional<std::string> read_line(const char* prompt) {
        if (stop_signal() != 0) return std::nullopt;
        const InterruptibleReads interruptible;
        if (editor_) return editor_->read(prompt);
        std::string line;
        if (!std::getline(std::cin, line)) return std::nullopt;
        if (line.ends_with('\r')) line.pop_back();
        return line;
    }

    std::optional<LineEditor> editor_;
};

/// A conversation, which is saved whenever it changes.
class Conversation {
public:
    /// Takes up a saved one if the options name it, and reads the files that they name.
    explicit Conversation(const Options& options)
        : options_(options),
          saved_chats_(options.runtime.store, tenant_of(options.client)),
          name_(options.client.session) {
        if (name_.empty()) name_ = options.client.resumes ? saved_chats_.latest() : SavedChats::new_name();
        request_ = saved_chats_.load(name_);
        is_saved_ = !request_.is_null();
        if (!is_saved_) request_ = {{"document", Json::array()}, {"messages", Json::array()}};
        Inputs inputs = read_files(options.arguments, options.client);
        pictures_ = std::move(inputs.pictures);
        texts_ = std::move(inputs.texts);
        for (const Json& system : opening_messages(options.client)) {
            if (!messages().empty() && messages().front()["role"] == "system") messages().erase(0);
            messages().insert(messages().begin(), system);
        }
    }

    [[nodiscard]] bool needs_vision() const { return !pictures_.empty() || has_pictures(request_); }

    /// Adds the documents that are new to it. Prefills them now, so that the first answer is as quick as the
    /// others.
    void prefill_documents(Client& client) {
        const std::vector<std::string> ids = current_documents(client, options_, options_.client.documents);
        add_documents(document_field(ids, texts_));
        if (request_["document"].empty()) return;
        remark(reuse_report(
            prefill(client, kChatRoute, chat_about(request_["document"]), activity_for(ids, texts_))));
    }

    /// Shows where the conversation stood, and lets the up arrow find its questions.
    void recall(MessageReader& reader) {
        for (const Json& message : messages()) {
            if (message["role"] == "user") reader.remember(words_of(message));
        }
        if (!has_turn()) return;
        remark("> " + words_of(messages()[messages().size() - 2]));
        remark(words_of(messages().back()));
    }

    void show(Client& client, const std::string& file) {
        if (is_standard_input(file)) throw Error(ErrorKind::invalid, kInputIsForMessages);
        Picture picture = read_picture(file);
        client.require_vision();
        pictures_.push_back(std::move(picture));
        remark("The picture goes with your next question.");
    }

    /// The waiting pictures stay if no answer comes, for another try.
    void ask(Client& client, const std::string& text) {
        Json question = user_message(text);
        attach(question, pictures_);
        answer(client, messages(), std::move(question), [&] { pictures_.clear(); });
    }

    void retry(Client& client) {
        Json earlier = without_last_turn();
        answer(client, std::move(earlier), messages()[messages().size() - 2], [] {});
    }

    void undo() {
        if (!std::exchange(pictures_, {}).empty()) return;
        messages() = without_last_turn();
        save();
    }

    void say_how_to_resume() const {
        if (is_saved_) remark(fmt::format("To go on: reprise chat --session {:?}", name_));
    }

private:
    Json& messages() { return request_["messages"]; }

    /// A document that the conversation already has keeps its place, and takes its new name.
    void add_documents(const Json& given) {
        Json& documents = request_["document"];
        for (const Json& document : given) {
            if (std::ranges::contains(documents, document)) continue;
            const auto has_its_text = [&](const Json& known) {
                return known.contains("text") && document.contains("text") &&
                       known["text"] == document["text"] && !std::ranges::contains(given, known);
            };
            const auto known = std::ranges::find_if(documents, has_its_text);
            if (known == documents.end()) {
                documents.push_back(document);
            } else {
                *known = document;
            }
        }
    }

    bool has_turn() { return messages().size() >= 2 && messages().back()["role"] == "assistant"; }

    Json without_last_turn() {
        if (!has_turn()) throw Error(ErrorKind::invalid, "nothing has been asked yet");
        return Json::array_t(messages().begin(), messages().end() - 2);
    }

    /// An answer that is cut short is kept as far as it came. If none came, the conversation stays as it was.
    void answer(Client& client, Json turns, Json question, const std::function<void()>& on_kept) {
        turns.push_back(std::move(question));
        Json reply;
        const auto keep = [&] {
            turns.push_back(reply);
            messages() = turns;
            on_kept();
            save();
        };
        try {
            print_answer(client, options_, {{"document", request_["document"]}, {"messages", turns}},
                         "Reading", reply);
        } catch (const Error&) {
            if (reply.is_object() && !reply["content"].get<std::string>().empty()) keep();
            throw;
        }
        keep();
    }

    void save() try {
        saved_chats_.save(name_, request_);
        is_saved_ = true;
    } catch (const Error& failure) {
        log::warning("the conversation is not saved: {}", failure.what());
    }

    const Options& options_;
    SavedChats saved_chats_;
    std::string name_;
    std::vector<Input> texts_;  ///< Of the command line's files.
    Json request_;
    std::vector<Picture> pictures_;  ///< For the next question.
    bool is_saved_ = false;
};

/// A path, as in "/etc/hosts is what?", is no command.
bool is_command(std::string_view line) {
    return line.starts_with('/') && line.find_first_of(" /\n", 1) == std::string_view::npos;
}

/// The file that `typed` names. A terminal quotes or escapes a path that is dragged into it, as for a shell.
std::string typed_path(std::string_view typed) {
    const size_t first = typed.find_first_not_of(' ');
    if (first == std::string_view::npos) throw Error(ErrorKind::invalid, "name the picture: /image FILE");
    std::string path(typed.substr(first, typed.find_last_not_of(' ') + 1 - first));
    if (std::error_code absent; std::filesystem::exists(path, absent)) return path;
    if (path.size() > 2 && path.front() == path.back() && (path.front() == '\'' || path.front() == '"')) {
        path = path.substr(1, path.size() - 2);
    } else {
        for (size_t at = path.find('\\'); at != std::string::npos; at = path.find('\\', at + 1))
            path.erase(at, 1);
    }
    if (path.starts_with("~/")) path.replace(0, 1, env_var({"HOME"}).value_or("~"));
    return path;
}

void act_on(const std::string& line, Conversation& conversation, Client& client) {
    constexpr std::string_view kImage = "/image ";
    if ((line + ' ').starts_with(kImage)) {
        conversation.show(client, typed_path((line + ' ').substr(kImage.size())));
    } else if (line == "/retry") {
        conversation.retry(client);
    } else if (line == "/undo") {
        conversation.undo();
    } else if (line == "/help") {
        remark(kHelp);
    } else if (is_command(line)) {
        throw Error(ErrorKind::invalid, fmt::format("there is no command {}: /help lists them", line));
    } else if (line.find_first_not_of(" \t\n") != std::string::npos) {
        conversation.ask(client, line);
    }
}

/// At a terminal, the chat goes on after an error or Ctrl-C. With piped input it ends, so that a script does
/// not miss the failure.
void converse(Conversation& conversation, Client& client, MessageReader& reader) {
    while (stop_signal() == 0) {
        const std::optional<std::string> line = reader.read_message();
        if (!line && reader.is_interactive()) print("\n", TextStyle::plain, Stream::err);
        if ((!line && stop_signal() == 0) || line == "/exit" || line == "/quit") return;
        if (reader.is_interactive()) forget_interrupt();
        if (!line) continue;
        reader.remember(*line);
        try {
            act_on(*line, conversation, client);
        } catch (const Error& failure) {
            if (!reader.is_interactive()) throw;
            if (stop_signal() == 0) log::error("{}", failure.what());
        }
        if (reader.is_interactive()) forget_interrupt();
    }
}

}  // namespace

int run_chat(const Options& options) {
    if (std::ranges::any_of(options.arguments, is_standard_input) ||
        std::ranges::any_of(options.client.images, is_standard_input))
        throw Error(ErrorKind::invalid, kInputIsForMessages);
    Conversation conversation(options);
    const std::unique_ptr<Client> client =
        connect(options, conversation.needs_vision() ? ModelUse::vision : ModelUse::always);
    conversation.prefill_documents(*client);

    MessageReader reader;
    if (reader.is_interactive()) {
        remark("/help lists the commands, and Ctrl-D leaves.");
        conversation.recall(reader);
    }
    converse(conversation, *client, reader);
    conversation.say_how_to_resume();
    return stop_signal() == 0 ? EXIT_SUCCESS : status_after_signal();
}

}  // namespace reprise::cli
