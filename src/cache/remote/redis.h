#pragma once

#include <memory>
#include <string>

#include "cache/remote/bucket.h"

namespace reprise::remote {

/// A bucket in the Valkey or Redis server at `redis[s]://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]`.
///
/// An object is a string, and a folder a sorted set of its entries. Only cached ones expire, so a `volatile-`
/// policy never evicts the others. Throws an `invalid` Error, which does not show the URL, if that is wrong.
std::unique_ptr<Bucket> open_redis(const std::string& url);

}  // namespace reprise::remote
