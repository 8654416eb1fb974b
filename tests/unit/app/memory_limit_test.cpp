#include "app/memory_limit.h"

#include <gtest/gtest.h>

#include "base/os/machine.h"

namespace reprise::app {
namespace {

uint64_t room_mib(uint64_t limit, uint64_t anonymous, uint64_t file_backed, uint64_t weights) {
    const ProcessMemory process{.anonymous = anonymous * kMiB, .file_backed = file_backed * kMiB};
    return state_room(limit * kMiB, process, weights * kMiB) / kMiB;
}

TEST(StateRoom, CountsWeightsOnceWhetherTheyAreMappedOrCopied) {
    EXPECT_EQ(room_mib(2048, 50, 1000, 1000), 2048 - 256 - 1050);
    EXPECT_EQ(room_mib(2048, 1020, 30, 1000), 2048 - 256 - 1050);
}

TEST(StateRoom, CountsMappedWeightsThatWereNotReadYet) {
    EXPECT_EQ(room_mib(2048, 50, 100, 1000), 2048 - 256 - 1000);
}

TEST(StateRoom, LeavesSomeBesideWeightsThatAreLargerThanMemory) {
    EXPECT_EQ(room_mib(2048, 192, 100, 30000), 200);
}

TEST(StateRoom, NeverShrinksAsTheLimitGrows) {
    for (uint64_t limit = 100; limit < 3000; ++limit)
        ASSERT_LE(room_mib(limit, 50, 1000, 1000), room_mib(limit + 1, 50, 1000, 1000)) << limit;
}

TEST(StateRoom, LeavesRoomForStacksUnderAResourceLimit) {
    const ProcessMemory::Mapped mapped{.bytes = 400 * kMiB, .limit = 2048 * kMiB};
    for (const ProcessMemory& process : {ProcessMemory{.address_space = mapped}, {.data = mapped}}) {
        const uint64_t room = state_room(64000 * kMiB, process, 0);
        EXPECT_GT(room, 512 * kMiB);
        EXPECT_LT(mapped.bytes + room + 64 * 8 * kMiB, 2048 * kMiB);
        EXPECT_EQ(tightest_limit(ram_limit(64000), process).bytes, 2048 * kMiB);
        EXPECT_EQ(tightest_limit(ram_limit(1000), process).origin, "--memory-limit");
    }
}

}  // namespace
}  // namespace reprise::app
