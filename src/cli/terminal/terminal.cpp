#include "cli/terminal/terminal.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <cmath>
#include <cstdio>
#include <ctime>
#include <utility>

#include "base/error.h"
#include "base/printable.h"
#include "cli/flags/flags.h"

namespace reprise::cli {
namespace {

std::string in_tone(const std::string& text, TextStyle style) {
    constexpr std::array kCodes{0, 1, 2, 31, 32};
    if (style == TextStyle::plain || !wants_colors()) return text;
    return fmt::format("\x1B[{}m{}\x1B[0m", kCodes.at(std::to_underlying(style)), text);
}

}  // namespace

bool wants_colors() {
    return environment("NO_COLOR").empty() && environment("TERM") != "dumb";
}

size_t terminal_columns(Stream stream) {
    winsize size{};
    const int descriptor = stream == Stream::out ? STDOUT_FILENO : STDERR_FILENO;
    return ioctl(descriptor, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

void print(std::string_view text, TextStyle style, Stream stream) {
    std::FILE* file = stream == Stream::out ? stdout : stderr;
    const bool is_terminal = isatty(fileno(file)) != 0;
    const std::string shown = is_terminal || stream == Stream::err
                                  ? in_tone(strip_controls(text), is_terminal ? style : TextStyle::plain)
                                  : std::string(text);
    const bool written =
        std::fwrite(shown.data(), 1, shown.size(), file) == shown.size() && std::fflush(file) == 0;
    if (!written && stream == Stream::out)
        throw Error(ErrorKind::unavailable, fmt::format("cannot write the answer: {}", errno_text()));
}

void print_line(std::string_view text, TextStyle style) {
    print(text, style);
    print("\n");
}

void remark(std::string_view text) {
    print(text, TextStyle::faint, Stream::err);
    print("\n", TextStyle::plain, Stream::err);
}

std::string size_text(uint64_t bytes) {
    if (bytes < 1024) return fmt::format("{} B", bytes);
    auto size = static_cast<double>(bytes) / 1024;
    for (const char* unit : {"KiB", "MiB", "GiB"}) {
        if (size < 1000) return fmt::format("{:.1f} {}", size, unit);
        size /= 1024;
    }
    return fmt::format("{:.1f} TiB", size);
}

std::string duration_text(double seconds) {
    return seconds < 90 ? fmt::format("{} s", std::ceil(seconds))
                        : fmt::format("{} min", std::round(seconds / 60));
}

std::string time_text(int64_t unix_seconds) {
    const std::time_t time = unix_seconds;
    std::tm local{};
    localtime_r(&time, &local);
    std::array<char, 32> text{};
    return {text.data(), std::strftime(text.data(), text.size(), "%Y-%m-%d %H:%M", &local)};
}

std::string counted(uint64_t count, std::string_view noun) {
    return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace reprise::cli
