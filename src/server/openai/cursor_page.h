#pragma once

#include <algorithm>
#include <nlohmann/json.hpp>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/strings.h"
#include "server/http/http.h"
#include "server/http/json.h"

namespace reprise::server {

inline size_t read_page_size(const HttpRequest& request) {
    if (request.parameter("limit").empty()) return 20;
    const size_t limit = parse_number<size_t>(request.parameter("limit"), 10).value_or(0);
    if (limit == 0) throw Error(ErrorKind::invalid, "`limit` must be an integer of at least 1");
    return limit;
}

/// The page of `items`, which are oldest first, that the parameters `order`, `after`, `before` and `limit`
/// name.
template <class Item, class Describe>
HttpResponse cursor_page(std::vector<Item> items, const HttpRequest& request, const Describe& describe) {
    const std::string_view order = request.parameter("order");
    if (!order.empty() && order != "asc" && order != "desc")
        throw Error(ErrorKind::invalid, R"(`order` must be "asc" or "desc")");
    if (order != "asc") std::ranges::reverse(items);

    std::span<const Item> rest = items;
    const std::string_view after = request.parameter("after");
    const std::string_view before = request.parameter("before");
    // A client that deletes what it lists sends a cursor that is gone. What is left then starts the list.
    if (const auto found = std::ranges::find(rest, after, &Item::id); found != rest.end())
        rest = {found + 1, rest.end()};
    rest = {rest.begin(), std::ranges::find(rest, before, &Item::id)};
    const size_t count = std::min(rest.size(), read_page_size(request));
    const std::span<const Item> page =
        before.empty() || !after.empty() ? rest.first(count) : rest.last(count);

    Json data = Json::array();
    for (const Item& item : page) data.push_back(describe(item));
    return {.json = to_text({{"object", "list"},
                             {"data", std::move(data)},
                             {"first_id", page.empty() ? Json() : Json(page.front().id)},
                             {"last_id", page.empty() ? Json() : Json(page.back().id)},
                             {"has_more", count < rest.size()}})};
}

}  // namespace reprise::server
