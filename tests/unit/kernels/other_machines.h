#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <iterator>
#include <span>
#include <vector>

#include "base/env_var.h"
#include "base/key.h"

// scripts/test-arm runs the same tests on two machines, and compares what they record. It names a folder that
// both share in REPRISE_TEST_RECORDS. Without that, nothing is recorded.
namespace reprise::kernels {

/// Adds a line with the test's name and the hash of `result` to the folder's file `results`.
inline void record_result(std::span<const float> result) {
    const auto folder = env_var({"REPRISE_TEST_RECORDS"});
    if (!folder) return;
    const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
    std::ofstream(std::filesystem::path(*folder) / "results", std::ios::app)
        << test.test_suite_name() << '.' << test.name() << ' '
        << to_hex(Hasher().bytes(std::as_bytes(result)).finish()) << '\n';
}

/// For a test's input that each machine would make a little differently, as ggml's quantisers do. Returns the
/// `input` of the first machine that gave this `key`.
inline std::vector<std::byte> shared_input(const Key& key, std::vector<std::byte> input) {
    const auto folder = env_var({"REPRISE_TEST_RECORDS"});
    if (!folder) return input;
    const std::filesystem::path path = std::filesystem::path(*folder) / to_hex(key);
    auto* const bytes = reinterpret_cast<char*>(input.data());
    if (!std::ifstream(path).read(bytes, std::ssize(input)))
        std::ofstream(path).write(bytes, std::ssize(input));
    return input;
}

}  // namespace reprise::kernels
