#pragma once

#include <span>
#include <vector>

#include "base/os/pinned_file.h"
#include "executor/packed_file.h"

namespace reprise::model {

/// The tensors in these GGUF files that the executor can pack: all matrices of a type with a tuned kernel.
std::vector<executor::StoredTensor> packable_tensors(std::span<PinnedFile* const> files);

}  // namespace reprise::model
