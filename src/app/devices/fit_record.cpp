#include "app/devices/fit_record.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>

#include "base/error.h"
#include "base/log.h"
#include "base/os/line_file.h"

// A record is a line of numbers: the context, the GPU layers, the layers whose experts are on the CPU, and
// each GPU's share.
namespace reprise::app {
namespace {

bool is_possible(const model::LayerSplit& split, const model::FitProblem& problem) {
    return split.layers > 0 && split.layers <= problem.layers && split.cpu_experts < problem.layers &&
           std::ranges::min(split.shares) >= 0 && std::ranges::max(split.shares) > 0;
}

}  // namespace

std::optional<model::Fit> read_fit_record(const std::filesystem::path& path,
                                          const model::FitProblem& problem) {
    if (problem.gpus.empty()) return std::nullopt;
    std::istringstream numbers(read_line_file(path));
    model::Fit fit;
    numbers >> fit.context >> fit.split.layers >> fit.split.cpu_experts;
    fit.split.shares.resize(problem.gpus.size());
    for (float& share : fit.split.shares) numbers >> share;
    return !numbers.fail() && is_possible(fit.split, problem) ? std::optional(fit) : std::nullopt;
}

void write_fit_record(const std::filesystem::path& path, const model::Fit& fit) try {
    write_line_file(path, fmt::format("{} {} {} {}", fit.context, fit.split.layers, fit.split.cpu_experts,
                                      fmt::join(fit.split.shares, " ")));
} catch (const Error& error) {
    log::debug("the model's placement is not remembered: {}", error.what());
}

}  // namespace reprise::app
