#include "chat/jinja/syntax/cursor.h"

#include <algorithm>

#include "chat/jinja/errors.h"

namespace reprise::jinja {
namespace {

// Python runs out of stack sooner.
constexpr size_t kMaxNesting = 200;

std::string describe(const Lexeme& lexeme) {
    if (lexeme.type == Lexeme::Type::end) return "the end of the template";
    return lexeme.type == Lexeme::Type::string ? "a string" : "'" + lexeme.text + "'";
}

}  // namespace

const Lexeme& Cursor::peek(size_t ahead) const {
    return lexemes_[std::min(position_ + ahead, lexemes_.size() - 1)];
}

const Lexeme& Cursor::take() {
    const Lexeme& lexeme = peek();
    ++position_;
    return lexeme;
}

bool Cursor::is_at(std::string_view word, size_t ahead) const {
    const Lexeme& lexeme = peek(ahead);
    return (lexeme.type == Lexeme::Type::name || lexeme.type == Lexeme::Type::sign) && lexeme.text == word;
}

bool Cursor::accept(std::string_view word) {
    if (!is_at(word)) return false;
    take();
    return true;
}

void Cursor::expect(std::string_view word) {
    if (!accept(word)) fail_expecting("'" + std::string(word) + "'");
}

const std::string& Cursor::expect_name() {
    if (!is_at(Lexeme::Type::name)) fail_expecting("a name");
    return take().text;
}

void Cursor::fail_expecting(const std::string& wanted) const {
    fail_at(line(), "expected " + wanted + ", but found " + describe(peek()));
}

Cursor::Level::Level(Cursor& cursor) : cursor_(cursor) {
    if (++cursor.depth_ > kMaxNesting) fail_at(cursor.line(), "the template nests too deeply");
}

}  // namespace reprise::jinja
