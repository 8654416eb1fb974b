#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>

/// The log goes to stderr. Any thread may write to it.
namespace reprise::log {

enum class Level : uint8_t { debug, info, warning, error };

/// Drops messages below `level`, which starts as `warning`.
void set_level(Level level);

struct Style {
    std::optional<bool> colors;  ///< By default, only on a terminal.
    bool timestamps = false;
};

/// Call it before other threads log.
void set_style(const Style& style);

/// Also appends the log to `file`. Call it before other threads log, and after set_style(). Throws an Error
/// if the file cannot be written.
void copy_to(const std::filesystem::path& file);

void write(Level level, fmt::string_view format, fmt::format_args args);

template <class... Args>
void debug(fmt::format_string<Args...> format, Args&&... args) {
    write(Level::debug, format, fmt::make_format_args(args...));
}

template <class... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
    write(Level::info, format, fmt::make_format_args(args...));
}

template <class... Args>
void warning(fmt::format_string<Args...> format, Args&&... args) {
    write(Level::warning, format, fmt::make_format_args(args...));
}

template <class... Args>
void error(fmt::format_string<Args...> format, Args&&... args) {
    write(Level::error, format, fmt::make_format_args(args...));
}

}  // namespace reprise::log
