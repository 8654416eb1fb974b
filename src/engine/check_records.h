#pragma once

#include <filesystem>
#include <functional>
#include <string_view>

#include "engine/self_check.h"
#include "model/model.h"

namespace reprise::engine {

/// Returns the result that `folder` holds for a check, or else runs it and records a pass or a failure there.
///
/// A record is for one model's weights, one build of llama.cpp and one of Reprise. `subject` must name the
/// check, and all else that its result depends on. If `folder` is empty or cannot be used, the check just
/// runs.
CheckResult check_once(const std::filesystem::path& folder, const model::Model& model,
                       std::string_view subject, const std::function<CheckResult()>& check);

}  // namespace reprise::engine
