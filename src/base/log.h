#pragma once

#include <cstdint>
#include <format>
#include <optional>
#include <string_view>

/// The log goes to stderr. Any thread may write to it.
namespace reprise::log {

enum class Level : uint8_t { debug, info, warning, error };

/// Drops messages below `level`, which starts as `warning`.
void set_level(Level level);

struct Style {
    std::optional<bool> colors;  ///< If absent, on a terminal.
    bool timestamps = false;
};

/// Call it before other threads log.
void set_style(const Style& style);

void write(Level level, std::string_view format, std::format_args args);

template <class... Args>
void debug(std::format_string<Args...> format, Args&&... args) {
    write(Level::debug, format.get(), std::make_format_args(args...));
}

template <class... Args>
void info(std::format_string<Args...> format, Args&&... args) {
    write(Level::info, format.get(), std::make_format_args(args...));
}

template <class... Args>
void warning(std::format_string<Args...> format, Args&&... args) {
    write(Level::warning, format.get(), std::make_format_args(args...));
}

template <class... Args>
void error(std::format_string<Args...> format, Args&&... args) {
    write(Level::error, format.get(), std::make_format_args(args...));
}

}  // namespace reprise::log
