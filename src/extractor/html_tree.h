#pragma once

#include <string_view>

#include "extractor/xml.h"

namespace reprise::extractor {

/// The elements and the text of `page`, which is UTF-8. It accepts any input, and the tree's depth is
/// bounded.
pugi::xml_document parse_html(std::string_view page);

}  // namespace reprise::extractor
