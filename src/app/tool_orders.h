#pragma once

#include <mutex>
#include <set>
#include <span>
#include <string_view>

#include "base/key.h"
#include "chat/tools/call.h"

namespace reprise::app {

/// Remembers the hashes of recent lists of tools, to explain a miss. It is thread-safe.
class ToolOrders {
public:
    /// Notes a list. Returns whether its tools have come before from this tenant with this salt, but only in
    /// other orders.
    bool is_new_order(std::string_view tenant, std::string_view salt, std::span<const tools::Tool> tools);

private:
    std::mutex mutex_;
    std::set<Key> sets_;
    std::set<Key> orders_;
};

}  // namespace reprise::app
