#include <fmt/format.h>

#include <cstdlib>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "cli/commands/commands.h"
#include "cli/commands/inputs.h"
#include "cli/commands/stored_inputs.h"
#include "cli/commands/streamed_answer.h"
#include "server/lead_in.h"

namespace reprise::cli {
namespace {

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

/// A question needs no text. But if a pipe is all that it has, an empty one is an error, as the program
/// before it has probably failed.
Inputs read_inputs(const Options& options) {
    const ClientOptions& asked = options.client;
    const auto files = std::span(options.arguments).first(options.arguments.size() - 1);
    if (!files.empty() || !asked.documents.empty() || !asked.images.empty() || asked.search)
        return read_files_and_pipe(files, asked, /*needs_input=*/false);
    return is_standard_input_offered() ? read_files(std::vector<std::string>{kStandardInput}, asked)
                                       : Inputs();
}

void put_question(Client& client, const Options& options, Json request, const Json& question,
                  const std::string& activity) {
    request.update({{"messages", opening_messages(options.client)}, {"last_turn", true}});
    request["messages"].push_back(question);
    if (options.client.cites) request["citations"] = true;
    Json answer;
    print_answer(client, options, std::move(request), activity, answer);
}

}  // namespace

// The texts go where stored documents do, before the question, so that all questions share their state.
int run_ask(const Options& options) {
    const ClientOptions& asked = options.client;
    if (asked.each) return ask_each(options);
    require_question(options.arguments.back());
    Json question = user_message(options.arguments.back());
    const auto [texts, pictures] = read_inputs(options);
    if (asked.cites && texts.empty() && asked.documents.empty() && !asked.search)
        throw Error(ErrorKind::invalid, "--cite has nothing to quote from: give a FILE, -d ID or --search");
    attach(question, pictures);

    const std::unique_ptr<Client> client =
        connect(options, pictures.empty() ? ModelUse::always : ModelUse::vision);
    const std::vector<std::string> ids = current_documents(*client, options, asked.documents);
    Json sources = document_field(ids, texts);
    if (asked.search) {
        std::vector<std::string> patterns = *asked.search;
        CurrentShelf shelf;
        if (sources.empty() || !patterns.empty()) shelf = current_shelf(*client, options, patterns);
        // A list of ids is needed only to leave some out, and may be long.
        if (!shelf.is_whole) patterns = shelf.ids;
        for (const std::string& pattern : patterns) sources.push_back(pattern);
        const bool searches_all = sources.empty() && shelf.is_whole;
        put_question(*client, options, {{"search", searches_all ? Json(true) : sources}}, question,
                     "Reading");
        return EXIT_SUCCESS;
    }
    try {
        const bool leads_in = pictures.empty() && !sources.empty();
        put_question(*client, options, {{"document", sources}},
                     leads_in ? user_message(server::kLeadIn + options.arguments.back()) : question,
                     activity_for(ids, texts));
    } catch (const ContextOverflow&) {
        if (sources.empty()) throw;
        put_question(*client, options, {{"search", sources}}, question, activity_for(ids, texts));
    }
    return EXIT_SUCCESS;
}

}  // namespace reprise::cli
