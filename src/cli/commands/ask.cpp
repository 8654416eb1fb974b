#include <fmt/format.h>

#include <cstdlib>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "cli/commands/commands.h"
#include "cli/commands/inputs.h"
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
    const std::vector<std::string>& ids = options.client.documents;
    require_question(options.arguments.back());
    Json question = user_message(options.arguments.back());
    question["content"] = kLeadIn + options.arguments.back();
    const std::vector<Input> inputs = read_files_and_pipe(
        std::span(options.arguments).first(options.arguments.size() - 1), /*needs_text=*/ids.empty());
    if (ids.empty() && inputs.empty())
        throw Error(ErrorKind::invalid, "give a FILE, -d ID or text on a pipe, and then the QUESTION");
    Json request = {{"document", document_field(ids, inputs)},
                    {"messages", opening_messages(options.client)},
                    {"last_turn", true}};
    request["messages"].push_back(std::move(question));

    const std::unique_ptr<Client> client = connect(options, ModelUse::always);
    Json answer;
    print_answer(*client, options, std::move(request), activity_for(ids, inputs), answer);
    return EXIT_SUCCESS;
}

}  // namespace reprise::cli
