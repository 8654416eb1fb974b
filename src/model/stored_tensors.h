#pragma once

#include <vector>

#include "executor/packed_file.h"
#include "model/model.h"

namespace reprise::model {

/// The tensors in a model's files that the executor packs: the matrices of a type with a tuned kernel. Of a
/// model on GPUs, only those that the CPU computes with.
std::vector<executor::StoredTensor> packable_tensors(const Model& model);

}  // namespace reprise::model
