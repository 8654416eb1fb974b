#pragma once

#include <string>
#include <string_view>

#include "server/http/json.h"

/// CSV (RFC 4180) in which text stays text when a spreadsheet opens it.
namespace reprise::server {

/// Without this at its start, Excel reads a file in the system's legacy encoding.
inline constexpr std::string_view kCsvByteOrderMark = "\xEF\xBB\xBF";

/// One record for an array of strings, numbers, booleans and nulls. A string that a spreadsheet would run as
/// a formula, or would turn into a number or date that reads otherwise, gets an apostrophe before it.
std::string csv_record(const Json& cells);

}  // namespace reprise::server
