#include "app/models/eviction.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace reprise::app {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

ResidentModel resident(uint64_t bytes, int used_at, size_t leases = 0) {
    return {.bytes = bytes,
            .leases = leases,
            .last_use = std::chrono::steady_clock::time_point(std::chrono::seconds(used_at))};
}

TEST(Eviction, NothingGoesWhileThereIsRoom) {
    const std::array residents{resident(30, 1), resident(30, 2)};
    EXPECT_THAT(models_to_evict(residents, {.models = 3, .bytes = 100}, 40), IsEmpty());
    EXPECT_THAT(models_to_evict(residents, {.models = 0, .bytes = 100}, 40), IsEmpty());
}

TEST(Eviction, TheLeastRecentlyUsedGoesForTheCountOrForMemory) {
    const std::array residents{resident(30, 2), resident(30, 1)};
    EXPECT_THAT(models_to_evict(residents, {.models = 2, .bytes = 100}, 1), ElementsAre(1));
    EXPECT_THAT(models_to_evict(residents, {.models = 3, .bytes = 100}, 41), ElementsAre(1));
}

TEST(Eviction, AnIdleModelGoesBeforeABusyOneThatIsOlder) {
    const std::array residents{resident(30, 1, /*leases=*/1), resident(30, 2)};
    EXPECT_THAT(models_to_evict(residents, {.models = 2, .bytes = 100}, 30), ElementsAre(1));
}

TEST(Eviction, ASmallModelStaysIfALargeOneMustGoAnyway) {
    const std::array residents{resident(5, 1), resident(80, 2)};
    EXPECT_THAT(models_to_evict(residents, {.models = 4, .bytes = 100}, 80), ElementsAre(1));
}

TEST(Eviction, AModelThatIsLargerThanTheMemoryIsLoadedAlone) {
    const std::array residents{resident(5, 1), resident(5, 2)};
    EXPECT_THAT(models_to_evict(residents, {.models = 4, .bytes = 100}, 500), ElementsAre(0, 1));
    EXPECT_THAT(models_to_evict({}, {.models = 4, .bytes = 100}, 500), IsEmpty());
}

}  // namespace
}  // namespace reprise::app
