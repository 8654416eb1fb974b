#pragma once

#include <cstdint>
#include <ranges>
#include <string>
#include <string_view>

/// What commands print. Results go to stdout, and remarks to stderr.
namespace reprise::cli {

/// False if NO_COLOR is set, or the terminal is a dumb one.
bool wants_colors();

enum class Stream : uint8_t { out, err };
enum class TextStyle : uint8_t { plain, bold, faint, gone, fresh };

/// The width of the terminal that `stream` goes to, or 80 if that is not known.
size_t terminal_columns(Stream stream);

/// A result reaches a pipe as it is. A terminal gets text in `style`. Neither it nor stderr gets the control
/// characters that a name, a document, a model or a server might use on it. Throws an Error if stdout cannot
/// be written.
void print(std::string_view text, TextStyle style = TextStyle::plain, Stream stream = Stream::out);

void print_line(std::string_view text, TextStyle style = TextStyle::plain);

/// A line on stderr.
void remark(std::string_view text);

/// As in "1.5 MiB".
std::string size_text(uint64_t bytes);

/// As in "40 s" or "12 min".
std::string duration_text(double seconds);

/// In local time, to the minute.
std::string time_text(int64_t unix_seconds);

/// "1 file", or "2 files".
std::string counted(uint64_t count, std::string_view noun);

std::string joined(std::ranges::input_range auto&& texts, std::string_view separator) {
    return texts | std::views::join_with(separator) | std::ranges::to<std::string>();
}

}  // namespace reprise::cli
