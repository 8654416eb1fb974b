#include "scheduler/prefill_order.h"

#include <algorithm>
#include <cassert>
#include <ranges>
#include <tuple>
#include <vector>

namespace reprise::scheduler {
namespace {

/// The tokens that younger prefills may get for each that the oldest gets.
constexpr size_t kOvertakingRatio = 3;

size_t oldest_of(std::span<const PrefillOrder::Prefill> ready, std::string_view tenant) {
    return static_cast<size_t>(std::ranges::find(ready, tenant, &PrefillOrder::Prefill::tenant) -
                               ready.begin());
}

size_t shortest_of(std::span<const PrefillOrder::Prefill> ready, std::string_view tenant) {
    return std::ranges::min(std::views::iota(0UZ, ready.size()), {}, [&](size_t i) {
        return std::pair(ready[i].tenant != tenant, ready[i].remaining);
    });
}

}  // namespace

size_t PrefillOrder::next(std::span<const Prefill> ready, size_t budget) {
    assert(!ready.empty());
    keep_accounts_of(ready);
    // A turn ranks by where it would end, so the few small ones of a cache hit run in a row.
    std::vector<std::tuple<uint64_t, size_t, size_t>> turns;
    for (const auto& [tenant, account] : accounts_) {
        const size_t chunk = std::max(budget, account.last_chunk);
        const bool is_oldest_due = account.overtaken >= kOvertakingRatio * chunk;
        const size_t index = is_oldest_due ? oldest_of(ready, tenant) : shortest_of(ready, tenant);
        const size_t remaining = ready[index].remaining;
        turns.emplace_back(account.served + std::min(remaining, chunk), remaining, index);
    }
    return std::get<2>(std::ranges::min(turns));
}

void PrefillOrder::charge(std::span<const Prefill> ready, size_t index, size_t tokens) {
    Account& account = accounts_.find(ready[index].tenant)->second;
    account.served += tokens;
    if (index != oldest_of(ready, ready[index].tenant)) {
        account.overtaken += tokens;
        return;
    }
    account.overtaken -= std::min(account.overtaken, kOvertakingRatio * tokens);
    account.last_chunk = tokens;
}

/// A tenant earns nothing while it has no prefill: it joins level with the one that was served least.
void PrefillOrder::keep_accounts_of(std::span<const Prefill> ready) {
    std::erase_if(accounts_,
                  [&](const auto& entry) { return oldest_of(ready, entry.first) == ready.size(); });
    const auto served = accounts_ | std::views::values | std::views::transform(&Account::served);
    const Account fresh{.served = accounts_.empty() ? 0 : std::ranges::min(served)};
    for (const Prefill& prefill : ready) accounts_.emplace(prefill.tenant, fresh);
}

}  // namespace reprise::scheduler
