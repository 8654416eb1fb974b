#include <cstdlib>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/streamed_answer.h"
#include "core/error.h"

namespace reprise::cli {
namespace {

/// Without this, a small model may take "What is this about?" for a question about nothing.
constexpr const char* kLeadIn = "Based on the text above: ";

}  // namespace

// The texts go where stored documents do, before the question, so that all questions share their state.
int run_ask(const Options& options) {
    const std::vector<std::string>& ids = options.client.documents;
    std::vector<std::string> files(options.arguments.begin(), options.arguments.end() - 1);
    if (ids.empty() && files.empty()) {
        if (!has_piped_input())
            throw Error(Fault::invalid, "give a FILE, -d ID or text on a pipe, and then the QUESTION");
        files.emplace_back(kStandardInput);
    }
    Json question = user_message(options.arguments.back());
    question["content"] = kLeadIn + options.arguments.back();
    Json request = {{"document", document_field(ids, files)},
                    {"messages", opening_messages(options.client)},
                    {"last_turn", true}};
    request["messages"].push_back(std::move(question));

    Client client = connect(options, ModelUse::always);
    Json answer;
    print_answer(client, options, std::move(request), reading_of(ids, files), answer);
    return EXIT_SUCCESS;
}

}  // namespace reprise::cli
