#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace reprise::cli {

/// One line on stderr that shows how far the work is. It shows nothing unless stderr is a terminal.
class ProgressBar {
public:
    enum class Unit : uint8_t { bytes, tokens, files, steps, answers };

    explicit ProgressBar(Unit unit);
    ProgressBar(const ProgressBar&) = delete;
    ProgressBar& operator=(const ProgressBar&) = delete;
    ~ProgressBar() { clear(); }

    /// May be called as often as is convenient. The line is removed when `done` reaches `total`.
    void update(std::string_view activity, uint64_t done, uint64_t total);

    /// Takes the line away until the next update, so that other text can be printed.
    void hide();

    void clear();

private:
    using Clock = std::chrono::steady_clock;

    [[nodiscard]] std::string line(uint64_t done, uint64_t total) const;

    Unit unit_;
    bool on_terminal_;
    std::string activity_;     ///< Empty while nothing is shown.
    uint64_t first_done_ = 0;  ///< Work that was resumed says nothing of the speed.
    Clock::time_point started_;
    Clock::time_point drawn_;
};

}  // namespace reprise::cli
