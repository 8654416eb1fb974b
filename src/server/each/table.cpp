#include "server/each/table.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

namespace reprise::server {
namespace {

/// Adds the counts in `more` to those of the same names in `sums`.
void add_counts(Json& sums, const Json& more) {
    for (const char* name :
         {"/completion_tokens", "/prompt_tokens", "/total_tokens", "/prompt_tokens_details/cached_tokens"}) {
        const Json::json_pointer count(name);
        sums[count] = sums.at(count).get<size_t>() + more.at(count).get<size_t>();
    }
}

Json choice_in_row(const EachAnswer& answer) {
    if (!answer.has_failed()) return answer.reply.at("choices").at(0);
    return {{"finish_reason", "error"},
            {"message", {{"role", "assistant"}, {"content", nullptr}}},
            {"error", answer.reply["error"]}};
}

std::string quotations_in(const Json& message) {
    std::vector<std::string> quotations;
    for (const Json& citation : message.value("citations", Json::array())) {
        std::string text = citation.at("text");
        if (!std::ranges::contains(quotations, text)) quotations.push_back(std::move(text));
    }
    return fmt::format("{}", fmt::join(quotations, "\n"));
}

}  // namespace

EachTable::EachTable(const EachJob& job, bool cites) : job_(job), cites_(cites) {
    if (!job.schema().contains("properties")) return;
    for (const auto& [name, schema] : job.schema()["properties"].items()) members_.push_back(name);
}

std::vector<std::string> EachTable::parts() const {
    std::vector<std::string> parts = members_;
    if (parts.empty()) parts.emplace_back();
    if (cites_) parts.emplace_back("citations");
    return parts;
}

Json EachTable::columns() const {
    Json columns = Json::array();
    for (const std::string& question : job_.questions()) {
        for (const std::string& part : parts()) {
            if (part.empty()) {
                columns.push_back(question.empty() ? "answer" : question);
            } else {
                columns.push_back(job_.questions().size() == 1 ? part
                                                               : fmt::format("{} ({})", question, part));
            }
        }
    }
    return columns;
}

Json EachTable::row(size_t document, std::span<const EachAnswer> answers) const {
    const documents::DocumentInfo& info = job_.documents()[document];
    Json row = {{"document", info.id},
                {"name", info.metadata.filename.empty() ? info.id : info.metadata.filename},
                {"object", "chat.completion"}};
    Json choices = Json::array();
    Json cells = Json::array();
    for (const EachAnswer& answer : answers) {
        Json choice = choice_in_row(answer);
        choice["index"] = choices.size();
        if (const std::string& question = job_.questions()[choices.size()]; !question.empty())
            choice["question"] = question;
        if (answer.is_resumed) choice["resumed"] = true;
        choices.push_back(std::move(choice));
        for (Json& cell : cells_of(answer)) cells.push_back(std::move(cell));

        if (answer.has_failed()) continue;
        if (row.contains("usage")) {
            add_counts(row["usage"], answer.reply.at("usage"));
        } else {
            row.update(answer.reply);
        }
    }
    row["choices"] = std::move(choices);
    row["cells"] = std::move(cells);
    return row;
}

Json EachTable::cells_of(const EachAnswer& answer) const {
    Json::array_t cells(parts().size());
    if (answer.has_failed()) {
        // A blank cell would pass for an answer, once the table is away from the errors.
        cells.front() =
            fmt::format("[no answer: {}]", answer.reply["error"].at("message").get<std::string>());
        return cells;
    }
    const Json& message = answer.reply.at("choices").at(0).at("message");
    const Json& content = message.at("content");
    const Json value =
        job_.schema().is_null() || !content.is_string() ? content : Json::parse(content.get<std::string>());
    const auto cell = [](const Json& part) { return part.is_structured() ? Json(to_text(part)) : part; };
    if (members_.empty() || !value.is_object()) {
        cells.front() = cell(value);
    } else {
        for (size_t index = 0; index < members_.size(); ++index)
            cells[index] = cell(value.value(members_[index], Json()));
    }
    if (cites_) cells.back() = quotations_in(message);
    return cells;
}

}  // namespace reprise::server
