#include "cache/miss_reason.h"

#include <gtest/gtest.h>

namespace reprise::cache {
namespace {

TEST(MissReason, NamesTheGreatestCauseOfWork) {
    const auto of = [](size_t cached, size_t held, size_t matched, bool forks) {
        return name(explain({1000, cached, held, matched, forks}));
    };
    EXPECT_EQ(of(0, 0, 0, false), "never_seen");
    EXPECT_EQ(of(1, 1, 1, true), "never_seen");
    EXPECT_EQ(of(999, 1000, 1000, false), "hit");
    EXPECT_EQ(of(200, 200, 200, false), "hit");
    EXPECT_EQ(of(980, 985, 985, true), "hit");
    EXPECT_EQ(of(300, 300, 300, true), "diverged");
    EXPECT_EQ(of(512, 900, 900, true), "no_checkpoint");
    EXPECT_EQ(of(64, 64, 1000, false), "evicted");
    EXPECT_EQ(name(explain({.length = 1000, .cached = 64, .held = 64, .matched = 1000, .met_damage = true})),
              "damaged");
    EXPECT_EQ(name(explain({.length = 1000, .matched = 1000, .met_io_error = true})), "io_error");
}

}  // namespace
}  // namespace reprise::cache
