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

constexpr const char* kHelp =
    R"(/add NAME    Add a file to the conversation, or the stored documents that an id or a glob names
/docs        List the documents of the conversation
/image FILE  Show a picture with the next question
/retry       Answer the last question again
/undo        Forget the pictures that wait for a question, or else the last question and its answer
/clear       Forget all questions and answers, and keep the documents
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

/// The file that a typed `path` names. A terminal quotes or escapes a path that is dragged into it, as for a
/// shell.
std::string typed_path(std::string path) {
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

    /// Adds the documents that the options name.
    void open(Client& client) {
        const std::vector<std::string> ids = current_documents(client, options_, options_.client.documents);
        try {
            add_documents(client, ids, std::exchange(texts_, {}));
        } catch (const Error& failure) {
            if (failure.kind() != ErrorKind::not_found || !is_saved_) throw;
            throw Error(failure.kind(),
                        fmt::format("the saved chat needs a document that is gone, so store it again "
                                    "or start a new chat: {}",
                                    failure.what()));
        }
    }

    /// Adds the file of this name or, if there is none, the stored documents that it names.
    void add(Client& client, const std::string& typed) {
        const std::string file = typed_path(typed);
        if (is_standard_input(file)) throw Error(ErrorKind::invalid, kInputIsForMessages);
        std::error_code absent;
        if (std::filesystem::is_directory(file, absent)) {
            throw Error(
                ErrorKind::invalid,
                fmt::format("{} is a folder: store it with `reprise doc sync`, and /add a glob", file));
        }
        if (std::filesystem::exists(file, absent) &&
            !std::ranges::contains(request_["document"], Json(file))) {
            const Inputs inputs = read_files({&file, 1}, {.encoding = options_.client.encoding});
            if (inputs.texts.empty()) {
                show(client, file);
                return;
            }
            add_documents(client, {}, inputs.texts);
        } else {
            add_documents(client, stored_under(client, typed, file), {});
        }
        if (is_saved_) save();
    }

    void list_documents() const {
        if (request_["document"].empty()) remark("The conversation has no documents. /add NAME adds one.");
        for (const Json& document : request_["document"]) {
            const std::string line =
                document.is_string() ? document.get<std::string>()
                                     : fmt::format("{} ({}, not stored)", document.value("name", "a text"),
                                                   size_text(document.value("text", "").size()));
            options_.client.json ? remark(line) : print_line(line);
        }
    }

    void clear() {
        pictures_.clear();
        erase_if(messages().get_ref<Json::array_t&>(),
                 [](const Json& message) { return message["role"] != "system"; });
        if (is_saved_) save();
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

    /// `typed` is an id as it stands, or in quotes as `file` is.
    std::vector<std::string> stored_under(Client& client, const std::string& typed,
                                          const std::string& file) try {
        const bool is_quoted = typed.starts_with('"') || typed.starts_with('\'');
        return current_documents(client, options_, {is_quoted ? &file : &typed, 1});
    } catch (const Error& failure) {
        if (failure.kind() != ErrorKind::not_found) throw;
        throw Error(failure.kind(), fmt::format("there is no file {}, and {}", file, failure.what()));
    }

    /// Prefills all the documents now, so that a wrong one shows at once and the first answer is as quick as
    /// the others. After a failure, the conversation is as it was.
    void add_documents(Client& client, std::span<const std::string> ids, std::span<const Input> texts) {
        Json documents = with_documents(document_field(ids, texts));
        if (documents.empty()) return;
        try {
            remark(
                reuse_report(prefill(client, kChatRoute, chat_about(documents), activity_for(ids, texts))));
            searches_ = false;
        } catch (const ContextOverflow&) {
            start_searching();
        }
        request_["document"] = std::move(documents);
    }

    /// A document that the conversation already has keeps its place, and takes its new name.
    [[nodiscard]] Json with_documents(const Json& given) const {
        Json documents = request_["document"];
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
        return documents;
    }

    void start_searching() {
        remark(
            "That is more than the context holds, so each question is answered from a search of the "
            "documents.");
        searches_ = true;
    }

    /// The documents may fit by themselves, and no longer once the turns have grown.
    void put(Client& client, const Json& turns, Json& reply) try {
        print_answer(client, options_,
                     {{searches_ ? "search" : "document", request_["document"]}, {"messages", turns}},
                     "Reading", reply);
    } catch (const ContextOverflow&) {
        if (searches_ || request_["document"].empty()) throw;
        start_searching();
        put(client, turns, reply);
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
            put(client, turns, reply);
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
    Json request_;
    std::vector<Input> texts_;       ///< Of the command line, until open().
    std::vector<Picture> pictures_;  ///< For the next question.
    bool searches_ = false;          ///< Whether the documents are too long to be read whole.
    bool is_saved_ = false;
};

/// A path, as in "/etc/hosts is what?", is no command.
bool is_command(std::string_view line) {
    return line.starts_with('/') && line.find_first_of(" /\n", 1) == std::string_view::npos;
}

/// What follows `command` on the line, or nothing if the line is not that command.
std::optional<std::string> argument_of(std::string_view command, const std::string& line) {
    if (line != command && !line.starts_with(fmt::format("{} ", command))) return std::nullopt;
    const size_t first = line.find_first_not_of(' ', command.size());
    if (first == std::string::npos)
        throw Error(ErrorKind::invalid, fmt::format("name what to add: {} FILE", command));
    return line.substr(first, line.find_last_not_of(' ') + 1 - first);
}

void act_on(const std::string& line, Conversation& conversation, Client& client) {
    if (const std::optional<std::string> picture = argument_of("/image", line)) {
        conversation.show(client, typed_path(*picture));
    } else if (const std::optional<std::string> name = argument_of("/add", line)) {
        conversation.add(client, *name);
    } else if (line == "/docs") {
        conversation.list_documents();
    } else if (line == "/clear") {
        conversation.clear();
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
    conversation.open(*client);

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
