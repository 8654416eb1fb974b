#include "calls/parser.h"

#include "calls/turn_reader.h"
#include "core/utf8.h"

namespace reprise::calls {

struct Parser::Parts {
    Parts(Format turn_format, Expectation turn_expectation)
        : format(std::move(turn_format)),
          expectation(std::move(turn_expectation)),
          cues(format.syntax(), expectation),
          reader(format.syntax(), expectation, cues,
                 read_opening(format.syntax().turn, expectation.opening)) {}

    void read(size_t bytes) {
        for (const char byte : utf8::repair(std::string_view(unread).substr(0, bytes))) reader.push(byte);
        unread.erase(0, bytes);
    }

    Format format;
    Expectation expectation;
    Cues cues;
    TurnReader reader;
    std::string unread;  ///< Between feeds, the start of a character.
};

Parser::Parser(const Format& format, const Expectation& expectation)
    : parts_(std::make_unique<Parts>(format, expectation)) {}

Parser::~Parser() = default;
Parser::Parser(Parser&&) noexcept = default;
Parser& Parser::operator=(Parser&&) noexcept = default;

std::vector<Delta> Parser::feed(std::string_view text) {
    parts_->unread += text;
    parts_->read(parts_->unread.size() - utf8::unfinished_tail(parts_->unread));
    return parts_->reader.take();
}

std::vector<Delta> Parser::finish() {
    parts_->read(parts_->unread.size());
    parts_->reader.finish();
    return parts_->reader.take();
}

bool Parser::is_in_call() const {
    return parts_->reader.is_in_call();
}

}  // namespace reprise::calls
