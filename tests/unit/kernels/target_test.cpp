#include "kernels/target.h"

#include <gtest/gtest.h>

#include <iostream>

#include "base/error.h"

namespace reprise::kernels {
namespace {

TEST(Targets, EachCanBeSelected) {
    for (const std::string& name : available_targets()) {
        select_target(name);
        EXPECT_EQ(current_target().name, name);
        std::cout << "The kernels are tested on " << name
                  << (current_target().has_fma ? "\n" : " (no FMA)\n");
    }
    EXPECT_THROW(select_target("none such"), Error);
}

}  // namespace
}  // namespace reprise::kernels
