#pragma once

#include <variant>

#include "cache/disk/save_cursors.h"
#include "cache/remote/bucket.h"

namespace reprise::remote {

using UploadMarks = disk::SaveCursors<std::monostate>;

/// Puts in the bucket what it lacks of `snapshot`, as far as that state is still alive.
void upload(Bucket& bucket, const disk::WeakSnapshot& snapshot, const kv::KvSpec& shape, UploadMarks& marks,
            const Timeout& timeout);

}  // namespace reprise::remote
