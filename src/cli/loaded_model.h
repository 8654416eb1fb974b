#pragma once

#include <memory>
#include <string>

#include "chat/template.h"
#include "cli/options.h"
#include "cli/runtime.h"
#include "engine/model.h"

namespace reprise::cli {

/// The model that the options name, or else the last one used, ready to answer.
struct LoadedModel {
    /// Downloads it if need be, and remembers it once it runs. Throws Error.
    explicit LoadedModel(const Options& options);

    ModelChoice choice;
    std::string name;  ///< What replies call it.
    engine::Model model;
    std::unique_ptr<engine::Model> draft;  ///< Null if there is none.
    chat::Template chat_template;
    std::unique_ptr<engine::Projector> projector;  ///< Null if the model takes no images.
    Runtime runtime;
};

}  // namespace reprise::cli
