#include "cli/terminal.h"

#include <unistd.h>

#include <array>
#include <cstdio>
#include <ctime>
#include <format>
#include <utility>

#include "cli/flags.h"
#include "core/error.h"

namespace reprise::cli {
namespace {

std::string for_terminal(std::string_view text, Tone tone) {
    std::string shown;
    for (size_t i = 0; i < text.size(); ++i) {
        const auto byte = static_cast<unsigned char>(text[i]);
        const bool is_c1 =
            byte == 0xC2 && i + 1 < text.size() && static_cast<unsigned char>(text[i + 1]) < 0xA0;
        if (is_c1) {
            ++i;
        } else if ((byte >= ' ' && byte != 0x7F) || byte == '\n' || byte == '\t') {
            shown += text[i];
        }
    }
    constexpr std::array kCodes{0, 1, 2, 31, 32};
    if (tone == Tone::plain || !wants_colors()) return shown;
    return std::format("\x1B[{}m{}\x1B[0m", kCodes.at(std::to_underlying(tone)), shown);
}

}  // namespace

bool wants_colors() {
    return environment("NO_COLOR").empty() && environment("TERM") != "dumb";
}

void print(std::string_view text, Tone tone, Stream stream) {
    std::FILE* file = stream == Stream::out ? stdout : stderr;
    const std::string shown = isatty(fileno(file)) != 0 ? for_terminal(text, tone) : std::string(text);
    const bool written =
        std::fwrite(shown.data(), 1, shown.size(), file) == shown.size() && std::fflush(file) == 0;
    if (!written && stream == Stream::out)
        throw Error(Fault::unavailable, std::format("cannot write the answer: {}", errno_text()));
}

void print_line(std::string_view text, Tone tone) {
    print(text, tone);
    print("\n");
}

void remark(std::string_view text) {
    print(text, Tone::faint, Stream::err);
    print("\n", Tone::plain, Stream::err);
}

std::string size_text(uint64_t bytes) {
    if (bytes < 1024) return std::format("{} B", bytes);
    auto size = static_cast<double>(bytes) / 1024;
    for (const char* unit : {"KiB", "MiB", "GiB"}) {
        if (size < 1000) return std::format("{:.1f} {}", size, unit);
        size /= 1024;
    }
    return std::format("{:.1f} TiB", size);
}

std::string time_text(int64_t unix_seconds) {
    const std::time_t time = unix_seconds;
    std::tm local{};
    localtime_r(&time, &local);
    std::array<char, 32> text{};
    return {text.data(), std::strftime(text.data(), text.size(), "%Y-%m-%d %H:%M", &local)};
}

std::string counted(uint64_t count, std::string_view noun) {
    return std::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace reprise::cli
