#include "extractor/writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <utility>

#include "extractor/formula.h"
#include "formats/extraction.h"

namespace reprise::extractor {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kSpace = " \t\n\f\r";

/// These are raised only for their looks, and mean the same on the line.
constexpr std::array kOrnaments{"st"sv, "nd"sv, "rd"sv, "th"sv, "er"sv, "re"sv, "®"sv,
                                "™"sv,  "©"sv,  "*"sv,  "†"sv,  "‡"sv,  "°"sv};

bool is_digit(char byte) {
    return byte >= '0' && byte <= '9';
}

/// `before` is the character that the text follows.
std::string in_script(std::string_view text, Style::Script script, char before) {
    if (script == Style::Script::raised && !std::ranges::contains(kOrnaments, text) && !text.starts_with('['))
        return '^' + grouped(text);
    // People search for CO2 as that.
    const bool is_count = std::ranges::all_of(text, is_digit) && !is_digit(before);
    return script == Style::Script::lowered && !is_count ? '_' + grouped(text) : std::string(text);
}

}  // namespace

void Writer::write(std::string_view text, Style style) {
    if (text.empty()) return;
    if (style != style_ || newlines_ > 0 || !marker_.empty()) {
        const bool ends_in_number =
            style_.script != Style::Script::normal && !run_.empty() && is_digit(run_.back());
        has_space_ =
            has_space_ || (ends_in_number && style.script == Style::Script::normal && is_digit(text.front()));
        close_run();
        style_ = style;
    }
    if (newlines_ > 0) {
        text_.erase(text_.find_last_not_of(" \t\n") + 1);
        if (!text_.empty()) text_.append(newlines_, '\n');
    }
    text_ += marker_;
    const std::string& last = run_.empty() ? text_ : run_;
    if (has_space_ && !last.empty() && !kSpace.contains(last.back())) run_ += ' ';
    run_ += text;
    newlines_ = 0;
    has_space_ = false;
    marker_.clear();
    formats::limit_text_size(text_.size() + run_.size());
}

void Writer::words(std::string_view text, Style style) {
    if (text.empty()) return;
    has_space_ = has_space_ || kSpace.contains(text.front());
    write(on_one_line(text), style);
    has_space_ = kSpace.contains(text.back());
}

void Writer::formula(std::string_view text) {
    has_space_ = has_space_ || (!run_.empty() && std::isalnum(static_cast<unsigned char>(run_.back())) != 0);
    write(text);
}

void Writer::mark(std::string_view marker) {
    marker_ += marker;
}

void Writer::mark_heading(int level) {
    end_paragraph();
    mark(std::string(static_cast<size_t>(std::clamp(level, 1, 6)), '#') + ' ');
}

void Writer::end_line() {
    newlines_ = std::max(newlines_, 1UZ);
}

void Writer::end_paragraph() {
    newlines_ = 2;
}

void Writer::line_break() {
    newlines_ = std::min(newlines_ + 1, 2UZ);
}

void Writer::block(std::string_view text) {
    if (trimmed(text).empty()) return;
    end_paragraph();
    write(text);
    end_paragraph();
}

void Writer::row(std::span<const std::string> cells, bool holds_table) {
    constexpr size_t kLongestCell = 2000;
    const auto holds_blocks = [&](const std::string& cell) {
        return cell.contains('\n') && (cells.size() == 1 || holds_table || cell.size() > kLongestCell);
    };
    if (std::ranges::any_of(cells, holds_blocks)) {
        for (const std::string& cell : cells) block(cell);
        return;
    }
    std::string line;
    for (const std::string& cell : cells) line.append(on_one_line(cell)) += '\t';
    line.erase(line.find_last_not_of('\t') + 1);
    end_line();
    write(line);
    end_line();
}

std::string Writer::take() {
    close_run();
    text_.erase(text_.find_last_not_of(kSpace) + 1);
    return std::exchange(text_, {});
}

void Writer::close_run() {
    const std::string_view core = trimmed(run_);
    if (style_ != Style{} && !core.empty()) {
        const std::string marked = in_script(core, style_.script, text_.empty() ? ' ' : text_.back());
        run_.replace(static_cast<size_t>(core.data() - run_.data()), core.size(),
                     style_.is_struck ? fmt::format("~~{}~~", marked) : marked);
    }
    text_ += run_;
    run_.clear();
}

std::string_view trimmed(std::string_view text) {
    text = text.substr(0, text.find_last_not_of(kSpace) + 1);
    return text.substr(std::min(text.find_first_not_of(kSpace), text.size()));
}

std::string on_one_line(std::string_view text) {
    std::string line;
    for (const char byte : trimmed(text)) {
        const bool is_space = kSpace.contains(byte);
        if (!is_space || line.back() != ' ') line += is_space ? ' ' : byte;
    }
    return line;
}

std::string comment_text(std::string_view author, std::string_view text) {
    return fmt::format("[Comment{}{}: {}]", author.empty() ? "" : " by ", author, on_one_line(text));
}

std::string picture_text(std::string_view description) {
    return trimmed(description).empty() ? "" : fmt::format("[{}]", on_one_line(description));
}

}  // namespace reprise::extractor
