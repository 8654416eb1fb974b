#include "kv/positions.h"

#include <gtest/gtest.h>

namespace reprise::kv {
namespace {

TEST(Positions, TextAfterAGridGoesOnFromItsLongerSide) {
    Positions positions;
    positions.add_grid(5, /*rows=*/2, /*columns=*/3);
    EXPECT_EQ(positions.at(4), (Position{4, 4, 4}));
    EXPECT_EQ(positions.at(5), (Position{5, 5, 5}));
    EXPECT_EQ(positions.at(7), (Position{5, 5, 7}));
    EXPECT_EQ(positions.at(10), (Position{5, 6, 7}));
    EXPECT_EQ(positions.at(11), (Position{8, 8, 8}));
    EXPECT_TRUE(positions.is_in_grid(10));
    EXPECT_FALSE(positions.is_in_grid(11));
}

TEST(Positions, EachLeadsBackToItsIndex) {
    Positions positions;
    positions.add_grid(0, 4, 2);
    positions.add_grid(8, 1, 1);
    positions.add_grid(12, 3, 5);
    for (size_t index = 0; index < 40; ++index) EXPECT_EQ(positions.index_of(positions.at(index)), index);
}

}  // namespace
}  // namespace reprise::kv
