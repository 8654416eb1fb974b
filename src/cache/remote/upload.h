#pragma once

#include <variant>

#include "cache/remote/bucket.h"
#include "cache/disk/save_cursors.h"

namespace reprise::remote {

using UploadMarks = store::Bookmarks<std::monostate>;

/// Puts in the bucket what it lacks of `snapshot`, as far as that state is still alive.
void upload(Bucket& bucket, const store::WeakSnapshot& snapshot, const pages::Shape& shape,
            UploadMarks& marks, const Patience& patience);

}  // namespace reprise::remote
