#pragma once

#include <filesystem>
#include <optional>

#include "model/fit.h"

// A file that remembers how a model was last fitted. It is only a hint, so no failure here is an error.
namespace reprise::app {

/// Nothing if there is no such file, or if what it holds is not a fit for `problem`.
std::optional<model::Fit> read_fit_record(const std::filesystem::path& path,
                                          const model::FitProblem& problem);

void write_fit_record(const std::filesystem::path& path, const model::Fit& fit);

}  // namespace reprise::app
