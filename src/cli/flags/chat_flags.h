#pragma once

#include <span>

#include "cli/flags/flags.h"

namespace reprise::cli {

/// The flags for the chat template, and for reading what the model answers.
std::span<const Flag> chat_flags();

}  // namespace reprise::cli
