#include "cli/commands/source_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <vector>

#include "base/printable.h"

namespace reprise::cli {
namespace {

std::string name_of_source(const server::Json& excerpt) {
    return escape_controls(excerpt.at("name").get<std::string>());
}

std::string place_of(const server::Json& citation) {
    if (citation.contains("page")) return fmt::format("page {}", citation["page"].get<size_t>());
    return fmt::format("characters {} to {}", citation.at("start").get<size_t>(),
                       citation.at("end").get<size_t>());
}

}  // namespace

void print_citations(const server::Json& citations, Stream stream) {
    if (citations.empty()) remark("No passage was found that supports this answer.");
    std::set<std::string> shown;
    for (const server::Json& citation : citations) {
        const std::string heading = fmt::format("{}, {}", name_of_source(citation), place_of(citation));
        const std::string text = citation.at("text");
        if (!shown.insert(heading + text).second) continue;
        print(fmt::format("\n[{}] {}\n", shown.size(), heading), TextStyle::bold, stream);
        print(text + '\n', TextStyle::plain, stream);
    }
}

std::string search_report(const server::Json& search) {
    if (search.at("method") == "none")
        return "No document matches the question, so the model answered alone.";
    std::vector<std::string> sources;
    for (const server::Json& source : search.at("sources")) {
        std::string phrase = name_of_source(source);
        if (source.at("read") != "document")
            phrase.insert(0, source["read"] == "section" ? "a section of " : "passages of ");
        if (!std::ranges::contains(sources, phrase)) sources.push_back(std::move(phrase));
    }
    return fmt::format("Answered from {}{}.", joined(sources, ", "),
                       search["method"] == "passages" ? ", as reading more would take long or not fit" : "");
}

}  // namespace reprise::cli
