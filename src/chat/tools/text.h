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

/// The text on one side of the first `mark`. Without one, all is before it.
std::string_view before(std::string_view text, std::string_view mark);
std::string_view after(std::string_view text, std::string_view mark);

/// `text` less as much of `part` as it starts, or ends, with.
std::string_view without_front(std::string_view text, std::string_view part);
std::string_view without_back(std::string_view text, std::string_view part);

std::string replaced(std::string_view text, std::string_view from, std::string_view to);

/// Cuts a text into tags, words and single bytes.
std::vector<std::string_view> lexemes(std::string_view text);

/// Whether a lexeme is like `<tool_call>` or `[ARGS]`, which a model may have as one token.
bool is_tag(std::string_view lexeme);
std::vector<std::string_view> tags(std::string_view text);

/// The first lexeme that is not white space, if any.
std::string_view first_lexeme(std::string_view text);

/// Appends a byte as it stands inside a JSON string.
void append_escaped(std::string& json, char byte);
std::string json_string(std::string_view text);

/// Takes from a text, as it comes, the white space that a template puts around it.
class Trimmer {
public:
    Trimmer() = default;

    /// Drops as much of `indent` as the text starts with. `trailing` has the bytes that its end may lose.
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

    /// Returns the rest, less as much of `padding` as it ends with.
    std::string end(std::string_view padding) {
        return std::string(without_back(std::exchange(held_, {}), padding));
    }

private:
    std::string indent_;
    std::string trailing_;
    std::string held_;
};

}  // namespace reprise::tools
