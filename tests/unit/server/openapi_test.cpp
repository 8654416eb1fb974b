#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <regex>
#include <set>
#include <utility>

#include "server/page/embedded.h"
#include "server/routes.h"

namespace reprise::server {
namespace {

constexpr std::array kMethods{"get", "post", "put", "delete"};

/// Adds every path that `pattern` stands for to `start`, with each group as {id}. Routes use no more of
/// regular expressions than this: optional letters, optional groups, and groups for ids.
void spell(const std::string& start, std::string_view pattern, std::set<std::string>& paths) {
    if (pattern.empty() || pattern == "/?") {
        paths.insert(start);
    } else if (pattern.starts_with("(?:")) {
        const size_t end = pattern.find(")?");
        spell(start, pattern.substr(end + 2), paths);
        spell(start + std::string(pattern.substr(3, end - 3)), pattern.substr(end + 2), paths);
    } else if (pattern.starts_with('(')) {
        spell(start + "{id}", pattern.substr(pattern.find(')') + 1), paths);
    } else if (pattern.starts_with('\\')) {
        spell(start + pattern[1], pattern.substr(2), paths);
    } else {
        const bool is_optional = pattern.substr(1).starts_with('?');
        if (is_optional) spell(start, pattern.substr(2), paths);
        spell(start + pattern[0], pattern.substr(is_optional ? 2 : 1), paths);
    }
}

std::set<std::string> described_operations() {
    const auto file = std::ranges::find(embedded_files(), "docs/openapi.json", &EmbeddedFile::path);
    const auto description = nlohmann::ordered_json::parse(file->content);
    std::set<std::string> operations;
    for (const auto& [path, item] : description.at("paths").items()) {
        auto spellings = item.value("x-aliases", std::vector<std::string>());
        spellings.push_back(path);
        for (std::string& spelling : spellings)
            spelling = std::regex_replace(spelling, std::regex(R"(\{\w+\})"), "{id}");
        for (const std::string method : kMethods) {
            if (!item.contains(method)) continue;
            for (const std::string& spelling : spellings)
                operations.insert(fmt::format("{} {}", method, spelling));
        }
    }
    return operations;
}

TEST(OpenApi, DescribesEveryRouteAndNoOther) {
    std::set<std::string> served;
    for (const Route& route : routes())
        spell(fmt::format("{} ", kMethods.at(std::to_underlying(route.method))), route.path, served);
    std::vector<std::string> disagreements;
    std::ranges::set_symmetric_difference(served, described_operations(), std::back_inserter(disagreements));
    EXPECT_THAT(disagreements, testing::IsEmpty()) << "routes.cpp and docs/openapi.json must list the same";
    EXPECT_THAT(served,
                testing::IsSupersetOf({"post /reranking", "post /completion", "put /v1/documents/{id}"}));
}

}  // namespace
}  // namespace reprise::server
