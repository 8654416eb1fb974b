#include "cli/terminal/progress_bar.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <iostream>
#include <utility>

#include "base/printable.h"
#include "cli/terminal/terminal.h"

namespace reprise::cli {
namespace {

constexpr std::chrono::milliseconds kRedrawInterval(100);
constexpr size_t kBarColumns = 20;
constexpr std::array kUnitNames{"MB", "tokens", "files", "steps", "answers"};
constexpr std::string_view kEraseRest = "\x1B[K";

}  // namespace

ProgressBar::ProgressBar(Unit unit) : unit_(unit), on_terminal_(isatty(STDERR_FILENO) != 0) {}

void ProgressBar::update(std::string_view activity, uint64_t done, uint64_t total) {
    if (!on_terminal_ || done >= total) {
        clear();
        return;
    }
    const Clock::time_point now = Clock::now();
    if (activity != activity_) {
        activity_ = activity;
        first_done_ = done;
        started_ = now;
    } else if (now - drawn_ < kRedrawInterval) {
        return;
    }
    drawn_ = now;
    std::cerr << fmt::format("\r{}{}", line(done, total), kEraseRest);
}

void ProgressBar::hide() {
    if (!activity_.empty()) std::cerr << '\r' << kEraseRest;
    drawn_ = {};
}

void ProgressBar::clear() {
    hide();
    activity_.clear();
}

std::string ProgressBar::line(uint64_t done, uint64_t total) const {
    const uint64_t scale = unit_ == Unit::bytes ? 1'000'000 : 1;
    std::string state =
        fmt::format(" [{:<{}}] {}/{} {}", std::string(kBarColumns * done / total, '='), kBarColumns,
                    done / scale, total / scale, kUnitNames.at(std::to_underlying(unit_)));
    if (done > first_done_) {
        const double elapsed = std::chrono::duration<double>(drawn_ - started_).count();
        const double left =
            elapsed * static_cast<double>(total - done) / static_cast<double>(done - first_done_);
        state += fmt::format(", {} left", duration_text(left));
    }
    // A line that wraps cannot be drawn over, so the activity gives way.
    const size_t columns = terminal_columns(Stream::err) - 1;
    return fmt::format("{:.{}}{:.{}}", escape_controls(activity_), columns - std::min(columns, state.size()),
                       state, columns);
}

}  // namespace reprise::cli
