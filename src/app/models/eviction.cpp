#include "app/models/eviction.h"

#include <algorithm>
#include <ranges>
#include <tuple>

namespace reprise::app {

std::vector<size_t> models_to_evict(std::span<const ResidentModel> residents, ModelRoom room,
                                    uint64_t bytes) {
    std::vector<size_t> order(std::from_range, std::views::iota(0UZ, residents.size()));
    std::ranges::sort(order, {}, [&](size_t index) {
        const ResidentModel& resident = residents[index];
        return std::tuple(resident.leases, !resident.is_leaving, resident.last_use);
    });

    // Keeping models from the most wanted down also spares a small idle one that would not make the room.
    std::vector<size_t> evicted;
    size_t count = 1;
    for (const size_t index : std::views::reverse(order)) {
        const bool fits =
            (room.models == 0 || count < room.models) && bytes + residents[index].bytes <= room.bytes;
        if (fits) {
            ++count;
            bytes += residents[index].bytes;
        } else {
            evicted.insert(evicted.begin(), index);
        }
    }
    return evicted;
}

}  // namespace reprise::app
