#pragma once

#include <memory>
#include <string>

#include "cache/remote/bucket.h"

namespace reprise::remote {

/// The objects under `s3://BUCKET[/PREFIX]`, at the endpoint and with the keys that the AWS_ variables give.
/// Throws an `invalid` Error if the URL or the variables are wrong.
std::unique_ptr<Bucket> open_s3(const std::string& url);

}  // namespace reprise::remote
