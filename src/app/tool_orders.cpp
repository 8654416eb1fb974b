#include "app/tool_orders.h"

#include <algorithm>
#include <vector>

namespace reprise::app {

bool ToolOrders::is_new_order(std::string_view tenant, std::string_view salt,
                              std::span<const tools::Tool> tools) {
    constexpr size_t kMaxOrders = 4096;
    if (tools.size() < 2) return false;
    Hasher hasher;
    std::vector<Key> keys;
    for (const tools::Tool& tool : tools)
        keys.push_back(hasher.text(tool.name).text(tool.description).text(tool.parameters).finish());
    const auto key_of_all = [&] {
        return hasher.text(tenant).text(salt).bytes(std::as_bytes(std::span(keys))).finish();
    };
    const Key order = key_of_all();
    std::ranges::sort(keys);
    const Key set = key_of_all();

    const std::scoped_lock lock(mutex_);
    if (orders_.size() == kMaxOrders) {
        orders_.clear();
        sets_.clear();
    }
    const bool is_known_set = !sets_.insert(set).second;
    return orders_.insert(order).second && is_known_set;
}

}  // namespace reprise::app
