#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>
#include <ranges>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "cli/commands/commands.h"
#include "cli/commands/inputs.h"
#include "cli/commands/request_fields.h"
#include "cli/commands/stored_inputs.h"
#include "cli/commands/streamed_answer.h"
#include "cli/terminal/progress_bar.h"
#include "cli/terminal/table.h"
#include "documents/search/boundaries.h"
#include "server/each/csv.h"

namespace reprise::cli {
namespace {

void check_each_flags(const Options& options) {
    const ClientOptions& client = options.client;
    const auto refuse = [](const char* message) { throw Error(ErrorKind::invalid, message); };
    if (client.csv && client.json) refuse("--csv and --json are two forms of the result: give one");
    if (client.search) refuse("--each asks every document, so it cannot go with --search");
    if (!client.images.empty()) refuse("--each takes no pictures");
    if (options.arguments.size() > 1) {
        refuse(
            "--each takes one QUESTION, and stored documents: name those with -d, with any glob "
            "in quotes, and store files with `reprise doc add`");
    }
    if (!options.arguments.empty() && !client.questions.empty())
        refuse("give a QUESTION or --questions, and not both");
    if (options.arguments.empty() && client.questions.empty() && options.schema.empty())
        refuse("--each needs a QUESTION, --questions FILE or --json-schema");
}

/// The fields for a file that has a question on each line, or JSON: a list of questions, or a schema.
Json read_questions_file(const std::string& file, const ClientOptions& options) {
    const Inputs inputs = read_files({&file, 1}, options);
    if (inputs.texts.empty())
        throw Error(ErrorKind::invalid, fmt::format("{} is a picture: give a question on each line", file));
    const std::string_view text = documents::without_margins(inputs.texts.front().text);
    if (text.starts_with('{')) {
        try {
            return {{"json_schema", server::parse_body(text)}};
        } catch (const Error& flaw) {
            throw Error(ErrorKind::invalid, fmt::format("{} is no JSON schema: {}", file, flaw.what()));
        }
    }
    Json questions = Json::parse(text, nullptr, /*allow_exceptions=*/false);
    if (!questions.is_array()) {
        questions = Json::array();
        for (const auto line : std::views::split(text, '\n')) {
            if (const auto question = documents::without_margins(std::string_view(line)); !question.empty())
                questions.push_back(question);
        }
    }
    return {{"questions", std::move(questions)}};
}

Json question_fields(const Options& options) {
    if (!options.client.questions.empty())
        return read_questions_file(options.client.questions, options.client);
    if (options.arguments.empty()) return Json::object();
    const std::string& question = options.arguments.front();
    if (std::error_code absent;
        question == kStandardInput || std::filesystem::is_regular_file(question, absent))
        return read_questions_file(question, options.client);
    return {{"questions", user_message(question)["content"]}};
}

Json each_request(const Options& options) {
    // A local model already has the flags as its defaults, but the columns come from the request's schema.
    Json request = options.client.url.empty() ? Json::object() : request_fields(options);
    if (!options.schema.empty()) request["json_schema"] = Json::parse(options.schema);
    const Json questions = question_fields(options);
    if (questions.contains("json_schema") && request.contains("json_schema"))
        throw Error(ErrorKind::invalid, "the file holds a schema, and so does --json-schema: give one");
    request.update(questions);
    request.update({{"messages", opening_messages(options.client)}, {"stream", true}});
    if (options.client.cites) request["citations"] = true;
    return request;
}

/// Prints the events of the route as they come.
class EachPrinter {
public:
    explicit EachPrinter(const ClientOptions& options) : options_(options) {}

    void operator()(const Json& event) {
        if (event.contains("progress")) {
            progress_ = event["progress"];
            // Resumed answers say nothing of the speed, so the estimate starts over after them.
            if (progress_.at("resumed") != resumed_) bar_.clear();
            resumed_ = progress_["resumed"];
        } else {
            bar_.hide();
            event.contains("columns") ? start(event) : add_row(event);
        }
        bar_.update("Asking " + counted(documents_, "document"), progress_.at("done"), progress_.at("total"));
    }

    /// Says how it went, and returns whether every answer came.
    bool finish() {
        bar_.clear();
        if (rows_ < documents_) {
            throw Error(ErrorKind::unavailable,
                        "the answers broke off: check the server's log, and run this again to resume");
        }
        std::string report = fmt::format("Asked {}. Reused {} of {}.", counted(rows_, "document"),
                                         reused_tokens_, counted(prompt_tokens_, "token"));
        if (resumed_ > 0) report += fmt::format(" {} came from an earlier run.", counted(resumed_, "answer"));
        if (cut_ > 0) report += fmt::format(" -n or -c cut {} short.", counted(cut_, "answer"));
        if (failed_ > 0)
            report += fmt::format(" {} failed: run this again to ask only what failed.",
                                  counted(failed_, "answer"));
        remark(report);
        return failed_ == 0;
    }

private:
    void start(const Json& event) {
        const std::vector<std::string> ids = event.at("documents");
        documents_ = ids.size();
        progress_["total"] = ids.size();
        std::vector<std::string> headings = event.at("columns");
        headings.insert(headings.begin(), "document");
        if (options_.csv) {
            if (isatty(STDOUT_FILENO) == 0) print(server::kCsvByteOrderMark);
            print(server::csv_record(headings));
        } else if (!options_.json) {
            table_.emplace(headings, ids);
        }
    }

    void add_row(const Json& row) {
        Json cells = row.at("cells");
        cells.insert(cells.begin(), row.at("name"));
        if (table_) {
            std::vector<std::string> texts;
            for (const Json& cell : cells) {
                std::string& text = texts.emplace_back();
                if (!cell.is_null()) text = cell.is_string() ? cell.get<std::string>() : cell.dump();
            }
            table_->print_row(texts);
        } else {
            print(options_.csv ? server::csv_record(cells) : server::to_text(row) + '\n');
        }
        ++rows_;
        reused_tokens_ += row.value(Json::json_pointer("/usage/prompt_tokens_details/cached_tokens"), 0UZ);
        prompt_tokens_ += row.value(Json::json_pointer("/usage/prompt_tokens"), 0UZ);
        for (const Json& choice : row.at("choices")) {
            if (choice.at("finish_reason") == "length") ++cut_;
            if (!choice.contains("error")) continue;
            ++failed_;
            log::error("{}: {}", row["document"].get<std::string>(),
                       choice["error"].at("message").get<std::string>());
        }
    }

    const ClientOptions& options_;
    std::optional<TablePrinter> table_;
    ProgressBar bar_{ProgressBar::Unit::answers};
    Json progress_ = {{"done", 0}, {"total", 0}};
    size_t documents_ = 0;
    size_t rows_ = 0;
    size_t resumed_ = 0;
    size_t cut_ = 0;
    size_t failed_ = 0;
    size_t reused_tokens_ = 0;
    size_t prompt_tokens_ = 0;
};

}  // namespace

int ask_each(const Options& options) {
    check_each_flags(options);
    Json request = each_request(options);
    const std::unique_ptr<Client> client = connect(options, ModelUse::always);
    std::vector<std::string> patterns = options.client.documents;
    if (patterns.empty()) patterns.emplace_back("*");
    const CurrentShelf shelf = current_shelf(*client, options, patterns);
    request["document"] = shelf.ids;
    EachPrinter printer(options.client);
    client->replay("/v1/each", request, std::ref(printer));
    return printer.finish() && shelf.is_whole ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace reprise::cli
