#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

/// String helpers for the markers in chat templates, such as `<tool_call>`.
namespace reprise::tools {

inline constexpr std::string_view kSpace = " \t\r\n";

inline bool is_space(char byte) {
    return byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r';
}
inline bool is_digit(char byte) {
    return byte >= '0' && byte <= '9';
}
inline bool is_alphanumeric(char byte) {
    return is_digit(byte) || (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z');
}

std::string_view trim_front(std::string_view text);
std::string_view trim_back(std::string_view text);
std::string_view trim(std::string_view text);
std::string_view leading_space(std::string_view text);
std::string_view trailing_space(std::string_view text);
bool is_blank(std::string_view text);

/// The text before, or after, the first `marker`. If there is none, all of the text is before it.
std::string_view before(std::string_view text, std::string_view marker);
std::string_view after(std::string_view text, std::string_view marker);

/// Removes from the start, or end, of `text` as much of `part` as matches there.
std::string_view without_front(std::string_view text, std::string_view part);
std::string_view without_back(std::string_view text, std::string_view part);

std::string replaced(std::string_view text, std::string_view from, std::string_view to);

/// Splits a text into tags, words and single bytes.
std::vector<std::string_view> lexemes(std::string_view text);

/// Whether a lexeme is like `<tool_call>` or `[ARGS]`, which a model may have as one token.
bool is_tag(std::string_view lexeme);
std::vector<std::string_view> tags(std::string_view text);

/// The first lexeme that is not white space, if any.
std::string_view first_lexeme(std::string_view text);

/// Appends a byte, escaped for use inside a JSON string.
void append_escaped(std::string& json, char byte);
std::string json_string(std::string_view text);

/// Strips the white space that a template puts around a text, as the text streams in.
class Trimmer {
public:
    Trimmer() = default;

    /// Drops as much of `indent` as the text starts with. `trailing` lists the bytes that may be stripped
    /// from its end.
    Trimmer(std::string_view indent, std::string_view trailing) : indent_(indent), trailing_(trailing) {}

    /// Returns the bytes that are now known to be kept.
    std::string push(char byte) {
        if (indent_.starts_with(byte)) {
            indent_.erase(0, 1);
            return {};
        }
        indent_.clear();
        held_ += byte;
        return trailing_.contains(byte) ? std::string() : std::exchange(held_, {});
    }

    /// Returns the bytes that were held back, without as much of `padding` as they end with.
    std::string end(std::string_view padding) {
        return std::string(without_back(std::exchange(held_, {}), padding));
    }

private:
    std::string indent_;
    std::string trailing_;
    std::string held_;
};

}  // namespace reprise::tools
