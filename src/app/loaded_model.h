#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "base/os/pinned_file.h"
#include "chat/template.h"
#include "cli/flags/options.h"
#include "app/runtime.h"
#include "model/model.h"

namespace reprise::cli {

/// What the options' names led to when the model was first loaded. Loading it again gives the same model,
/// whatever has become of those names.
struct ModelFiles {
    std::shared_ptr<PinnedFiles> pinned;

    // Absent until they are looked for.
    std::optional<std::filesystem::path> model;
    std::optional<std::filesystem::path> draft;
    std::optional<std::filesystem::path> projector;  ///< A repository's. Empty if it has none.
};

/// The model that the options name, or else the last one used, ready to answer.
struct LoadedModel {
    /// Downloads it if need be, and remembers it once it runs. Throws Error.
    LoadedModel(const Options& options, ModelFiles& files);

    ModelChoice choice;
    std::string name;  ///< What replies call it.
    model::Model model;
    std::unique_ptr<model::Model> draft;  ///< Null if there is none.
    chat::ChatTemplate chat_template;
    std::unique_ptr<model::Projector> projector;  ///< Null if the model takes no images.
    Runtime runtime;
};

}  // namespace reprise::cli
