#include "chat/tools/parser.h"

#include "base/utf8.h"
#include "chat/tools/turn_reader.h"

namespace reprise::tools {

struct Parser::Parts {
    Parts(Format turn_format, TurnOptions turn_expectation)
        : format(std::move(turn_format)),
          turn_options(std::move(turn_expectation)),
          delimiters(format.syntax(), turn_options),
          reader(format.syntax(), turn_options, delimiters,
                 read_opening(format.syntax().turn, turn_options.opening)) {}

    Format format;
    TurnOptions turn_options;
    Delimiters delimiters;
    TurnReader reader;
    std::string unread;  ///< An incomplete UTF-8 character from the last feed.
};

Parser::Parser(const Format& format, const TurnOptions& turn_options)
    : parts_(std::make_unique<Parts>(format, turn_options)) {}

Parser::~Parser() = default;
Parser::Parser(Parser&&) noexcept = default;
Parser& Parser::operator=(Parser&&) noexcept = default;

std::vector<Delta> Parser::feed(std::string_view text) {
    std::string& unread = parts_->unread;
    unread += text;
    const size_t whole = unread.size() - utf8::unfinished_tail(unread);
    for (const char byte : utf8::repair(std::string_view(unread).substr(0, whole))) parts_->reader.push(byte);
    unread.erase(0, whole);
    return parts_->reader.take();
}

std::vector<Delta> Parser::finish() {
    // An incomplete character may be part of a marker, so it is repaired only if it turns out to be text.
    for (const char byte : parts_->unread) parts_->reader.push(byte);
    parts_->reader.finish();
    std::vector<Delta> deltas = parts_->reader.take();
    for (Delta& delta : deltas) delta.text = utf8::repair(delta.text);
    return deltas;
}

bool Parser::is_in_call() const {
    return parts_->reader.is_in_call();
}

}  // namespace reprise::tools
