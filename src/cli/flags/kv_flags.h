#pragma once

#include "cli/flags/flags.h"

// State that was computed under one KV cache type, engine or RoPE setting is of no use under another. So a
// store remembers these flags with its documents, and the commands that use the documents apply them again.
namespace reprise::cli {

bool is_kv_flag(const Flag& flag);

/// The remembered flags that `options` should start from: none for a command that is not about documents, or
/// that calls a server.
app::KvFlags remembered_kv_flags(const Options& options);

}  // namespace reprise::cli
