#pragma once

#include "model/model.h"

namespace reprise::model {

/// Throws an `invalid` Error unless `draft` means the same by each token as `model` does. One of them may
/// have a few tokens more, as sizes of one family are padded differently.
void require_same_vocabulary(const Model& model, const Model& draft);

}  // namespace reprise::model
