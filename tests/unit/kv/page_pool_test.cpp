#include "kv/page_pool.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "base/os/machine.h"
#include "base/os/process_memory.h"

namespace reprise::kv {
namespace {

TEST(PagePool, GivesAddressesBackAndKeepsThePagesThatAreHeld) {
    PageLayout layout;
    layout.add({.lines = 1, .cell_bytes = 3 * kMiB / kPageTokens});
    PagePool pool(layout);
    const uint64_t before = ProcessMemory::read().address_space.bytes;
    std::mt19937 random(1);
    std::vector<std::pair<Page, std::byte>> held;
    for (int round = 0; round < 4; ++round) {
        while (held.size() < 200) {
            const auto& [page, mark] = held.emplace_back(pool.allocate(), static_cast<std::byte>(random()));
            *page = mark;
        }
        EXPECT_GT(ProcessMemory::read().address_space.bytes, before + 590 * kMiB);
        std::ranges::shuffle(held, random);
        held.resize(3);
        for (const auto& [page, mark] : held) EXPECT_EQ(*page, mark);
        EXPECT_LT(ProcessMemory::read().address_space.bytes, before + 200 * kMiB);
    }
}

}  // namespace
}  // namespace reprise::kv
