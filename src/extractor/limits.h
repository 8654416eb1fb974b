#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/os/env.h"

// The limits of this process, and of the programs that it runs. Its parent limits its address space.
namespace reprise::extractor {

/// Makes this process end with its parent, be the first to be killed when memory runs out, and reply that the
/// file takes too long once it has used `step_time` of a processor.
void confine(std::chrono::milliseconds step_time);

/// Grants that time anew.
void restart_timer();

/// The folder that holds the `bin`, `lib` and `share` of our libraries.
std::filesystem::path library_prefix();

/// The program that was installed with our libraries, or else the one on PATH.
std::optional<std::filesystem::path> find_program(std::string_view name);

/// Runs a program without a shell, within the limits of this process. Throws an `unsupported` Error if it is
/// not installed.
ProcessResult run_program(std::string_view name, std::vector<std::string> arguments, std::string_view input);

}  // namespace reprise::extractor
