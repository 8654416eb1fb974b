#include "server/each/csv.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/strings.h"
#include "server/routes.h"

namespace reprise::server {
namespace {

constexpr std::string_view kDecimalDigits = "0123456789";

/// A spreadsheet rounds a number to this many digits.
constexpr size_t kSpreadsheetDigits = 15;

bool starts_formula(std::string_view text) {
    // East Asian versions of Excel take the full-width signs too.
    constexpr auto kSigns = std::to_array<std::string_view>({"=", "+", "-", "@", "＝", "＋", "－", "＠"});
    return std::ranges::any_of(kSigns, [&](std::string_view sign) { return text.starts_with(sign); });
}

bool is_digits(std::string_view text) {
    return !text.empty() && text.find_first_not_of(kDecimalDigits) == std::string_view::npos;
}

/// Whether a number is shown just as it is written: "42" and "0.5" are, but not "007" or "1.10".
bool survives_as_number(std::string_view text) {
    const size_t point = text.find('.');
    const std::string_view whole = text.substr(0, point);
    if (text.size() > kSpreadsheetDigits || !is_digits(whole) || (whole.starts_with('0') && whole != "0"))
        return false;
    return point == std::string_view::npos || (is_digits(text.substr(point + 1)) && !text.ends_with('0'));
}

/// Whether a spreadsheet may read it as a number, date or time: "007", "3-4", "2E5", "SEPT2" or "3 PM".
bool looks_numeric(std::string_view text) {
    // A longer name comes before its own start.
    constexpr auto kParts = std::to_array<std::string_view>(
        {"january",  "february", "march", "april", "june", "july", "august", "september", "october",
         "november", "december", "jan",   "feb",   "mar",  "apr",  "may",    "jun",       "jul",
         "aug",      "sept",     "sep",   "oct",   "nov",  "dec",  "am",     "pm"});
    std::string rest = in_lower_case(text);
    for (const std::string_view part : kParts) {
        if (const size_t at = rest.find(part); at != std::string::npos) rest.erase(at, part.size());
    }
    return rest.find_first_of(kDecimalDigits) != std::string::npos &&
           rest.find_first_not_of("0123456789 .,:/-+()e%$") == std::string::npos;
}

std::string csv_text(std::string_view text) {
    const std::string_view start = text.substr(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
    const bool is_at_risk = starts_formula(start) || text.starts_with('\t') || text.starts_with('\r') ||
                            (looks_numeric(start) && !survives_as_number(text));
    // Always in quotes, as a spreadsheet may also split at semicolons or tabs.
    std::string quoted = is_at_risk ? "\"'" : "\"";
    for (const char letter : text) quoted.append(letter == '"' ? 2 : 1, letter);
    return quoted + '"';
}

}  // namespace

std::string csv_record(const Json& cells) {
    std::string record;
    for (const char* separator = ""; const Json& cell : cells) {
        record += std::exchange(separator, ",");
        if (cell.is_null()) continue;
        const std::string text = cell.is_string() ? cell.get<std::string>() : to_text(cell);
        const bool is_long_integer = cell.is_number_integer() && text.size() > kSpreadsheetDigits;
        record += cell.is_boolean() || (cell.is_number() && !is_long_integer) ? text : csv_text(text);
    }
    return record + "\r\n";
}

HttpResponse post_csv(RequestContext& /*context*/, const HttpRequest& request) {
    const Json body = parse_body(request.body);
    for (const Field& row : Field(body)["rows"].elements()) std::ignore = row.elements();
    std::string csv(kCsvByteOrderMark);
    for (const Json& row : body["rows"]) csv += csv_record(row);
    return {.json = std::move(csv), .content_type = "text/csv; charset=utf-8"};
}

}  // namespace reprise::server
