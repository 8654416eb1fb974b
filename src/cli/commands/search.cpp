#include <fmt/format.h>

#include <cstdlib>
#include <nlohmann/json.hpp>
#include <ranges>

#include "base/printable.h"
#include "cli/client/connection.h"
#include "cli/commands/commands.h"
#include "cli/terminal/terminal.h"
#include "documents/search/boundaries.h"

namespace reprise::cli {
namespace {

using documents::first_code_points;

constexpr size_t kExcerptCodePoints = 400;

/// The hit's best sentence, on one line.
std::string excerpt_of(const Json& hit) {
    std::string_view text = hit.at("text").get_ref<const std::string&>();
    const size_t start = hit.at("match").at("start");
    const size_t end = hit.at("match").at("end");
    text.remove_prefix(first_code_points(text, start - hit.at("start").get<size_t>()).size());
    text = first_code_points(text, end - start);

    const size_t length =
        documents::word_break_before(text, first_code_points(text, kExcerptCodePoints).size());
    std::string excerpt = strip_controls(text.substr(0, length));
    std::ranges::replace(excerpt, '\n', ' ');
    return length < text.size() ? excerpt + "..." : excerpt;
}

void print_hit(const Json& hit) {
    const auto id = hit.at("document").get<std::string>();
    const auto name = hit.at("name").get<std::string>();
    print(escape_controls(name == id ? id : fmt::format("{} ({})", name, id)), TextStyle::bold);
    print_line(fmt::format("  {}characters {}-{}, score {:.2f}",
                           hit.contains("page") ? fmt::format("page {}, ", hit["page"].get<size_t>()) : "",
                           hit.at("start").get<size_t>(), hit.at("end").get<size_t>(),
                           hit.at("score").get<double>()),
               TextStyle::faint);
    print_line("    " + excerpt_of(hit));
}

}  // namespace

int run_search(const Options& options) {
    Json request{{"query", joined(options.arguments, " ")}};
    if (options.client.max_hits) request["limit"] = *options.client.max_hits;
    if (!options.client.documents.empty()) request["document"] = options.client.documents;
    const Json reply = connect(options, ModelUse::never)->search(request);
    if (options.client.json) {
        print_line(server::to_text(reply));
        return EXIT_SUCCESS;
    }
    for (const Json& hit : reply.at("data")) print_hit(hit);
    if (reply.at("data").empty()) remark("No passage matches. `reprise doc ls` lists the documents.");
    if (const size_t pending = reply.value("pending_vectors", 0UZ); pending > 0)
        remark(fmt::format("The server is still computing the vectors of {}.", counted(pending, "passage")));
    return EXIT_SUCCESS;
}

}  // namespace reprise::cli
