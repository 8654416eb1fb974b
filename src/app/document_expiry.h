#pragma once

#include <thread>

#include "documents/document_store.h"

namespace reprise::app {

/// Deletes the documents whose time is up: those that are due before it returns, and then every second until
/// the result is destroyed. A deletion that fails is tried again. `store` must outlive the result.
[[nodiscard]] std::jthread keep_expiring(documents::DocumentStore& store);

}  // namespace reprise::app
