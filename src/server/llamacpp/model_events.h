#pragma once

#include <memory>

#include "app/models/downloads.h"
#include "server/http/http.h"

namespace reprise::server {

/// The events of `/models/sse` for this download alone, until it ends. A failure is an `error` event.
HttpResponse stream_download(std::shared_ptr<const app::Download> download);

}  // namespace reprise::server
