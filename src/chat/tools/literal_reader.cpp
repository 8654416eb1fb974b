#include "chat/tools/literal_reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <optional>
#include <utility>

#include "chat/tools/text.h"

namespace reprise::tools {
namespace {

constexpr size_t kMaxKeyBytes = 200;
constexpr size_t kMaxWordBytes = 1000;

bool is_number(std::string_view word) {
    const auto take = [&](std::string_view bytes) {
        const bool is_there = !word.empty() && bytes.contains(word.front());
        if (is_there) word.remove_prefix(1);
        return is_there;
    };
    const auto take_digits = [&] {
        const size_t count = std::ranges::find_if_not(word, is_digit) - word.begin();
        word.remove_prefix(count);
        return count > 0;
    };
    take("-");
    if (!take("0") && !take_digits()) return false;
    if (take(".") && !take_digits()) return false;
    if (take("eE")) {
        take("+-");
        if (!take_digits()) return false;
    }
    return word.empty();
}

std::optional<std::string_view> word_in_json(std::string_view word) {
    if (word == "true" || word == "True") return "true";
    if (word == "false" || word == "False") return "false";
    if (word == "null" || word == "None") return "null";
    return is_number(word) ? std::optional(word) : std::nullopt;
}

/// How many digits follow this letter of an escape.
size_t hex_digits(char letter) {
    const size_t index = std::string_view("xuU").find(letter);
    return index == std::string_view::npos ? 0 : 2UZ << index;
}

/// `escape` is a complete escape sequence, including its backslash.
std::string escape_in_json(std::string_view escape) {
    if (escape == "\\'") return "'";
    if (escape[1] != 'x' && escape[1] != 'U') return std::string(escape);
    uint32_t code = 0;
    std::from_chars(std::to_address(escape.begin() + 2), std::to_address(escape.end()), code, 16);
    if (code > 0x10FFFF) code = 0xFFFD;
    if (code < 0x10000) return fmt::format("\\u{:04x}", code);
    return fmt::format("\\u{:04x}\\u{:04x}", 0xD7C0 + (code >> 10U), 0xDC00 + (code & 0x3FFU));
}

}  // namespace

LiteralReader::LiteralReader(std::string_view raw_quote) : raw_quote_(raw_quote), raw_end_(raw_quote) {}

ReadState LiteralReader::push(char byte, std::string& json) {
    if (!step(byte, json)) return ReadState::failed;
    return state_ == State::after_value && closers_.empty() ? ReadState::done : ReadState::more;
}

bool LiteralReader::step(char byte, std::string& json) {
    switch (state_) {
        case State::in_word:
            return read_word(byte, json);
        case State::in_bare_key:
            return read_bare_key(byte, json);
        case State::in_raw_quote:
            held_ += byte;
            return read_raw_quote(json);
        case State::in_raw_string:
            read_raw_string(byte, json);
            return true;
        case State::in_string:
            read_string(byte, json);
            return true;
        case State::in_escape:
            read_escape(byte, json);
            return true;
        default:
            return read_between(byte, json);
    }
}

bool LiteralReader::read_between(char byte, std::string& json) {
    if (is_space(byte)) {
        if (!closers_.empty()) pending_ += byte;
        return true;
    }
    held_ = byte;
    if (closers_.ends_with(byte)) return close_bracket(json);
    if (state_ == State::after_key) {
        if (byte != ':' && byte != '=') return false;
        write(":", json);
        state_ = State::before_value;
        return true;
    }
    if (state_ != State::after_value) return start_item(byte, json);
    if (byte != ',' || closers_.empty()) return false;
    pending_ += byte;
    state_ = closers_.ends_with(']') ? State::before_value : State::before_key;
    may_close_ = true;
    return true;
}

bool LiteralReader::start_item(char byte, std::string& json) {
    is_key_ = state_ == State::before_key;
    may_close_ = false;
    if (byte == '"' || byte == '\'') {
        quote_ = byte;
        write("\"", json);
        state_ = State::in_string;
        return true;
    }
    if (raw_quote_.starts_with(byte)) {
        state_ = State::in_raw_quote;
        return read_raw_quote(json);
    }
    if (is_key_) {
        state_ = State::in_bare_key;
        return !std::string_view("{}[](),:=<").contains(byte);
    }
    if (byte == '[' || byte == '{' || (byte == '(' && closers_.empty())) {
        closers_ += std::string_view("]})")[std::string_view("[{(").find(byte)];
        write(byte == '[' ? "[" : "{", json);
        state_ = byte == '[' ? State::before_value : State::before_key;
        may_close_ = true;
        return true;
    }
    state_ = State::in_word;
    return is_digit(byte) || std::string_view("-tfnTFN").contains(byte);
}

bool LiteralReader::close_bracket(std::string& json) {
    if (state_ != State::after_value && !may_close_) return false;
    std::erase(pending_, ',');
    write(closers_.ends_with(']') ? "]" : "}", json);
    closers_.pop_back();
    state_ = State::after_value;
    return true;
}

bool LiteralReader::read_word(char byte, std::string& json) {
    if (is_alphanumeric(byte) || std::string_view("+-.").contains(byte)) {
        held_ += byte;
        return held_.size() < kMaxWordBytes;
    }
    const std::optional<std::string_view> word = word_in_json(held_);
    if (!word) {
        held_ += byte;
        return false;
    }
    write(*word, json);
    state_ = State::after_value;
    return read_between(byte, json);
}

bool LiteralReader::read_bare_key(char byte, std::string& json) {
    if (byte != ':' && byte != '=') {
        held_ += byte;
        return held_.size() < kMaxKeyBytes && !std::string_view("{}\n").contains(byte);
    }
    write(json_string(trim(held_)), json);
    state_ = State::after_key;
    return read_between(byte, json);
}

bool LiteralReader::read_raw_quote(std::string& json) {
    if (held_ == raw_quote_) {
        write("\"", json);
        state_ = State::in_raw_string;
    }
    return raw_quote_.starts_with(held_);
}

void LiteralReader::read_raw_string(char byte, std::string& json) {
    std::string passed;
    const bool has_ended = raw_end_.push(byte, passed);
    for (const char kept : passed) append_escaped(json, kept);
    if (has_ended) end_string(json);
}

void LiteralReader::read_string(char byte, std::string& json) {
    if (byte == quote_) {
        end_string(json);
    } else if (byte == '\\') {
        held_ = byte;
        state_ = State::in_escape;
    } else {
        append_escaped(json, byte);
    }
}

void LiteralReader::read_escape(char byte, std::string& json) {
    const std::string_view allowed = held_.size() == 1 ? R"("'\/bfnrtuxU)" : "0123456789abcdefABCDEF";
    if (!allowed.contains(byte)) {
        // As in a regular expression's `\d`, the backslash was meant as itself.
        json += '\\' + held_;
        state_ = State::in_string;
        read_string(byte, json);
        return;
    }
    held_ += byte;
    if (held_.size() < 2 + hex_digits(held_[1])) return;
    json += escape_in_json(held_);
    state_ = State::in_string;
}

void LiteralReader::write(std::string_view text, std::string& json) {
    json.append(std::exchange(pending_, {})).append(text);
}

void LiteralReader::end_string(std::string& json) {
    json += '"';
    state_ = is_key_ ? State::after_key : State::after_value;
}

}  // namespace reprise::tools
