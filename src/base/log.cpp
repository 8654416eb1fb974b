#include "base/log.h"

#include <fmt/format.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/basic_file_sink.h>
#include <spdlog/sinks/stdout_color_sinks.h>

#include <array>
#include <memory>
#include <ranges>
#include <utility>

#include "base/error.h"
#include "base/printable.h"

namespace reprise::log {
namespace {

constexpr const char* kPattern = "%^%l%$: %v";
constexpr const char* kTimePattern = "%Y-%m-%d %H:%M:%S.%e ";

spdlog::level::level_enum to_spdlog(Level level) {
    constexpr std::array kLevels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                                 spdlog::level::err};
    return kLevels.at(std::to_underlying(level));
}

spdlog::logger& logger() {
    static spdlog::logger instance = [] {
        spdlog::logger made("reprise", std::make_shared<spdlog::sinks::stderr_color_sink_mt>());
        made.set_pattern(kPattern);
        made.set_level(spdlog::level::warn);
        return made;
    }();
    return instance;
}

/// Messages quote untrusted names, so control characters are escaped. A line feed is kept only before an
/// indented line, which cannot be mistaken for a separate message.
std::string printable_message(std::string_view message) {
    constexpr std::string_view kContinuation = "\n  ";
    return message | std::views::split(kContinuation) |
           std::views::transform([](auto line) { return escape_controls(std::string_view(line)); }) |
           std::views::join_with(kContinuation) | std::ranges::to<std::string>();
}

}  // namespace

void set_level(Level level) {
    logger().set_level(to_spdlog(level));
}

void set_style(const Style& style) {
    const spdlog::color_mode chosen =
        style.colors == true ? spdlog::color_mode::always : spdlog::color_mode::never;
    logger().sinks() = {std::make_shared<spdlog::sinks::stderr_color_sink_mt>(
        style.colors ? chosen : spdlog::color_mode::automatic)};
    logger().set_pattern(std::string(style.timestamps ? kTimePattern : "") + kPattern);
}

void copy_to(const std::filesystem::path& file) try {
    const auto sink = std::make_shared<spdlog::sinks::basic_file_sink_mt>(file);
    sink->set_pattern(std::string(kTimePattern) + kPattern);
    logger().sinks().push_back(sink);
    logger().flush_on(spdlog::level::debug);
} catch (const spdlog::spdlog_ex& failure) {
    throw Error(ErrorKind::unavailable,
                fmt::format("cannot write the log ({}): check --log-file", failure.what()));
}

void write(Level level, fmt::string_view format, fmt::format_args args) {
    if (logger().should_log(to_spdlog(level)))
        logger().log(to_spdlog(level), printable_message(fmt::vformat(format, args)));
}

}  // namespace reprise::log
