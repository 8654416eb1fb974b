#pragma once

#include <string>
#include <string_view>

#include "extractor/xml.h"

// As much of CSS as tells what a text means.
namespace reprise::extractor {

/// The value of a property in the element's `style` attribute, in lower case, or an empty string.
std::string css(Node element, std::string_view property);

/// Gives each element the exponent, index or line through it that its classes have in the page's style
/// sheets, as part of its `style`. Word processors export those that way. Only selectors such as `.name`
/// count.
void apply_style_sheets(Node page);

}  // namespace reprise::extractor
