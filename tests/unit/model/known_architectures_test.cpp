#include "model/llama/known_architectures.h"

#include <gtest/gtest.h>

namespace reprise::model {
namespace {

TEST(KnownArchitectures, AreThoseOfLlamaCpp) {
    for (const char* name : {"llama", "qwen35moe", "mamba2", "bert"})
        EXPECT_TRUE(knows_architecture(name)) << name;
    for (const char* name : {"llama99", "LLAMA", ""}) EXPECT_FALSE(knows_architecture(name)) << name;
}

}  // namespace
}  // namespace reprise::model
