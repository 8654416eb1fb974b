#pragma once

#include <string>
#include <string_view>

namespace reprise::extractor {

/// The code of one of Excel's own number formats, which a file names only by its id.
std::string_view built_in_format(unsigned id);

/// A cell's number as its format `code` shows it, but in a form that reads the same in every country: a date
/// as `2026-05-01`, a time as `14:30`, and a number with a decimal point and no separators of thousands.
std::string format_cell(double value, std::string_view code, bool counts_from_1904);

}  // namespace reprise::extractor
