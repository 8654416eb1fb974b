#include <fmt/format.h>

#include <cstdlib>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "cli/commands/commands.h"
#include "cli/commands/inputs.h"
#include "cli/commands/stored_inputs.h"
#include "cli/commands/streamed_answer.h"

namespace reprise::cli {
namespace {

/// Without this, a small model may take "What is this about?" for a question about nothing.
constexpr const char* kLeadIn = "Based on the text above: ";

/// If the user forgets the question, the last file's name would be taken for it, and that file would never be
/// read.
void require_question(const std::string& last_argument) {
    std::error_code absent;
    if (last_argument != kStandardInput && !std::filesystem::exists(last_argument, absent)) return;
    throw Error(
        ErrorKind::invalid,
        fmt::format("the QUESTION must come last, but {:?} names a file: add a question after it or, if "
                    "this is the question, end it with a question mark",
                    last_argument));
}

}  // namespace

// The texts go where stored documents do, before the question, so that all questions share their state.
int run_ask(const Options& options) {
    const std::vector<std::string>& named = options.client.documents;
    require_question(options.arguments.back());
    Json question = user_message(options.arguments.back());
    const auto [texts, pictures] =
        read_files_and_pipe(std::span(options.arguments).first(options.arguments.size() - 1), options.client,
                            /*needs_input=*/named.empty());
    if (named.empty() && texts.empty() && pictures.empty())
        throw Error(ErrorKind::invalid, "give a FILE, -d ID or text on a pipe, and then the QUESTION");
    if (pictures.empty()) question["content"] = kLeadIn + options.arguments.back();
    attach(question, pictures);

    const std::unique_ptr<Client> client =
        connect(options, pictures.empty() ? ModelUse::always : ModelUse::vision);
    const std::vector<std::string> ids = current_documents(*client, options, named);
    Json request = {{"document", document_field(ids, texts)},
                    {"messages", opening_messages(options.client)},
                    {"last_turn", true}};
    request["messages"].push_back(std::move(question));

    Json answer;
    print_answer(*client, options, std::move(request), activity_for(ids, texts), answer);
    return EXIT_SUCCESS;
}

}  // namespace reprise::cli
