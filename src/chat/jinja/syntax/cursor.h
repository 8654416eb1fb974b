#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "chat/jinja/syntax/lexer.h"

namespace reprise::jinja {

/// A parser's position in the lexemes. A `word` is a name or a sign. Errors give the line.
class Cursor {
public:
    explicit Cursor(std::vector<Lexeme> lexemes) : lexemes_(std::move(lexemes)) {}

    /// Never goes past the `end`.
    [[nodiscard]] const Lexeme& peek(size_t ahead = 0) const;
    const Lexeme& take();
    [[nodiscard]] uint32_t line() const { return peek().line; }

    [[nodiscard]] bool is_at(Lexeme::Type type) const { return peek().type == type; }
    [[nodiscard]] bool is_at(std::string_view word, size_t ahead = 0) const;
    /// Takes the word if it is next.
    bool accept(std::string_view word);
    void expect(std::string_view word);
    const std::string& expect_name();

    [[noreturn]] void fail_expecting(const std::string& wanted) const;

    /// Counts one level of a parser's recursion while it exists.
    class Level {
    public:
        explicit Level(Cursor& cursor);
        ~Level() { --cursor_.depth_; }
        Level(const Level&) = delete;
        Level& operator=(const Level&) = delete;

    private:
        Cursor& cursor_;
    };

private:
    std::vector<Lexeme> lexemes_;
    size_t position_ = 0;
    size_t depth_ = 0;
};

}  // namespace reprise::jinja
