#pragma once

#include <string_view>

#include "server/http/http.h"

namespace reprise::server {

/// A regular expression for the paths of the web page and its files. Its group is the request's `id`.
inline constexpr const char* kPagePaths = "(|/|/index\\.html|/web/[^/]+)";

/// Serves one of those paths. It needs neither a key nor a model, so that the page can ask for a key and can
/// wait for the model to load.
HttpResponse get_page(const HttpRequest& request, std::string_view prefix);

}  // namespace reprise::server
