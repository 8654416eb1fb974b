#pragma once

#include <poppler/cpp/poppler-page.h>

#include <cstddef>
#include <map>
#include <string_view>
#include <vector>

#include "extractor/pdf/page.h"

// Pages that are pictures of text.
namespace reprise::extractor {

/// The area of the pictures on each page that has any, in square points. Pages count from 1.
std::map<size_t, double> picture_areas(std::string_view pdf);

/// Whether the page shows nothing at all.
bool is_blank(const poppler::page& page);

/// The words that tesseract reads on the page, apart from those that are `known`. None if it is not
/// installed, or is unsure of what it read, as with a photograph or a language that it was not told of.
std::vector<Phrase> recognize(const poppler::page& page, const std::vector<poppler::text_box>& known);

}  // namespace reprise::extractor
