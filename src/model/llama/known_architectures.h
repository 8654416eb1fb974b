#pragma once

#include <string_view>

#include "base/error.h"

namespace reprise::model {

/// Whether the llama.cpp that is loaded can read models whose `general.architecture` is `name`. It needs no
/// file, so a download can ask first. Any thread may call.
bool knows_architecture(std::string_view name);

/// Whether it is one of those that are encoders even if their files do not say so.
bool is_encoder_architecture(std::string_view name);

/// An `unsupported` Error that names the architecture and says what to do. `model` is a path or a repository.
Error unknown_architecture(std::string_view model, std::string_view name);

}  // namespace reprise::model
