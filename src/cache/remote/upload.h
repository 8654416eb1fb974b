#pragma once

#include <variant>

#include "cache/disk/save_cursors.h"
#include "cache/remote/bucket.h"

namespace reprise::remote {

using UploadCursors = disk::SaveCursors<std::monostate>;

/// Uploads the parts of `snapshot` that the bucket lacks, as far as they are still in memory. `cursors` lets
/// the next save of the same sequence continue where this one ended.
void upload(Bucket& bucket, const disk::WeakSnapshot& snapshot, const kv::KvSpec& shape,
            UploadCursors& cursors, const Timeout& timeout);

}  // namespace reprise::remote
