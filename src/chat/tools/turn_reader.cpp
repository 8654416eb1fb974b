#include "chat/tools/turn_reader.h"

#include <algorithm>
#include <utility>

#include "chat/tools/ids.h"
#include "chat/tools/text.h"

namespace reprise::tools {

using Kind = Delta::Kind;
using Target = Delimiter::Target;

TurnReader::TurnReader(const Syntax& syntax, const TurnOptions& turn_options, const Delimiters& delimiters,
                       const Opening& opening)
    : syntax_(syntax), turn_options_(turn_options), delimiters_(delimiters), indent_(opening.indent) {
    if (opening.place == Opening::Place::reasoning) start_reasoning(opening.indent);
    if (opening.place == Opening::Place::content) start_content("");
}

void TurnReader::push(char byte) {
    held_ += byte;
    advance(/*is_last=*/false);
}

void TurnReader::finish() {
    advance(/*is_last=*/true);
    if (tentative_calls_) {
        tentative_calls_->finish();
        if (tentative_calls_->has_text_ || tentative_calls_->is_in_call()) drop_tentative_calls();
    }
    if (state_ == State::reasoning) end_reasoning("");
    if (state_ == State::content) emit(Kind::content, trimmer_.end(leading_space(syntax_.turn.end)));
    if (state_ == State::arguments) {
        std::string json;
        arguments_->flush(json);
        emit(Kind::arguments, json);
    }
    if (tentative_calls_) std::ranges::move(tentative_calls_->take(), std::back_inserter(deltas_));
}

std::vector<Delta> TurnReader::take() {
    return std::exchange(deltas_, {});
}

void TurnReader::advance(bool is_last) {
    while (!held_.empty()) {
        if (state_ == State::arguments) {
            read_arguments();
        } else if (!follow_delimiter(is_last)) {
            return;
        }
    }
}

bool TurnReader::follow_delimiter(bool is_last) {
    // Within reasoning or content, the trimmer handles white space.
    const bool is_in_text = state_ == State::reasoning || state_ == State::content;
    if (is_in_text && is_space(held_.front())) {
        go_on_without_delimiter();
        return true;
    }
    bool is_cut = false;
    for (const Delimiter& delimiter : current_delimiters()) {
        const PatternMatch found = match(delimiter.pattern, held_, delimiters_.names);
        if (found.fit == PatternMatch::Fit::no) continue;
        if (found.fit == PatternMatch::Fit::yes) {
            follow(delimiter, found);
            return true;
        }
        if (!is_last) return false;
        is_cut = true;
        if (state_ == State::after_arguments)
            break;  // A shorter ending would leave part of a marker as content.
    }
    // Text that is cut short after a call can only be the start of another call marker.
    if (is_last && has_calls_ && !is_in_text && (is_cut || is_blank(held_))) {
        held_.clear();
    } else {
        go_on_without_delimiter();
    }
    return true;
}

void TurnReader::follow(const Delimiter& delimiter, const PatternMatch& found) {
    if (state_ == State::reasoning && delimiter.to == Target::call) {
        if (!tentative_calls_) start_tentative_calls();
        go_on_without_delimiter();
        return;
    }
    const std::string_view marker = std::string_view(held_).substr(0, found.size);
    if (state_ == State::content)
        emit(Kind::content, trimmer_.end(delimiter.to == Target::call ? syntax_.calls.gap : ""));

    switch (delimiter.to) {
        case Target::between:
            indent_ = trailing_space(delimiter.pattern);
            if (state_ == State::reasoning) end_reasoning(marker);
            state_ = State::between;
            break;
        case Target::reasoning:
            if (!turn_options_.extracts_reasoning) emit(Kind::content, marker);
            start_reasoning(trailing_space(delimiter.pattern));
            break;
        case Target::content:
            start_content(trailing_space(delimiter.pattern));
            break;
        case Target::call:
            start_call(found);
            break;
    }
    held_.erase(0, found.size);
}

void TurnReader::go_on_without_delimiter() {
    if (state_ == State::reasoning) {
        read_reasoning(held_.front());
    } else if (state_ == State::content) {
        emit(Kind::content, trimmer_.push(held_.front()));
    } else {
        start_content(state_ == State::between ? indent_ : "");
        return;
    }
    held_.erase(0, 1);
}

const std::vector<Delimiter>& TurnReader::current_delimiters() const {
    switch (state_) {
        case State::reasoning:
            return delimiters_.in_reasoning;
        case State::content:
            return delimiters_.in_content;
        case State::after_arguments:
            return delimiters_.after_arguments;
        default:
            return delimiters_.between;
    }
}

void TurnReader::start_reasoning(std::string_view indent) {
    state_ = State::reasoning;
    has_text_ = true;
    trimmer_ = turn_options_.extracts_reasoning ? Trimmer(indent, leading_space(syntax_.turn.reasoning.close))
                                                : Trimmer();
}

void TurnReader::read_reasoning(char byte) {
    if (!tentative_calls_) {
        emit(Kind::reasoning, trimmer_.push(byte));
        return;
    }
    withheld_ += byte;
    tentative_calls_->push(byte);
    if (tentative_calls_->has_text_) drop_tentative_calls();
}

void TurnReader::end_reasoning(std::string_view marker) {
    if (!marker.empty()) drop_tentative_calls();
    emit(Kind::reasoning, trimmer_.end(leading_space(syntax_.turn.reasoning.close)));
    if (turn_options_.extracts_reasoning) return;
    emit(Kind::content, marker);
    indent_.clear();
}

void TurnReader::start_content(std::string_view indent) {
    state_ = State::content;
    std::string trailing(leading_space(syntax_.turn.end));
    if (turn_options_.allows_calls()) trailing += syntax_.calls.gap;
    trimmer_ = Trimmer(indent, trailing);
}

void TurnReader::start_call(const PatternMatch& found) {
    deltas_.push_back({.kind = Kind::call, .text = std::string(found.name), .id = id_of(found)});
    const auto tool = std::ranges::find(turn_options_.tools, found.name, &Tool::name);
    arguments_ = ArgumentReader::make(syntax_.calls, tool == turn_options_.tools.end() ? nullptr : &*tool);
    state_ = State::arguments;
    has_calls_ = true;
    is_in_call_ = true;
}

void TurnReader::read_arguments() {
    std::string json;
    const ReadState progress = arguments_->push(held_.front(), json);
    held_.erase(0, 1);
    emit(Kind::arguments, json);
    if (progress == ReadState::more) return;

    held_.insert(0, arguments_->unread());
    is_in_call_ = progress == ReadState::failed;
    state_ = State::after_arguments;
    if (is_in_call_) start_content("");
}

void TurnReader::start_tentative_calls() {
    tentative_calls_ = std::make_unique<TurnReader>(syntax_, turn_options_, delimiters_,
                                                    Opening{.place = Opening::Place::content});
}

void TurnReader::drop_tentative_calls() {
    tentative_calls_.reset();
    for (const char byte : std::exchange(withheld_, {})) read_reasoning(byte);
}

std::string TurnReader::id_of(const PatternMatch& found) {
    // An id in the tail belongs to the call before, and has come too late.
    if (syntax_.calls.tails.back().contains(kId)) return {};
    const std::string id = syntax_.ids == IdForm::name_and_index && !found.index.empty()
                               ? indexed_id(found.name, found.index)
                               : std::string(found.id);
    return has_form(id, syntax_.ids) && ids_.insert(id).second ? id : std::string();
}

void TurnReader::emit(Kind kind, std::string_view text) {
    if (text.empty()) return;
    if (kind == Kind::content) has_text_ = true;
    if (kind == Kind::reasoning && !turn_options_.extracts_reasoning) kind = Kind::content;
    if (deltas_.empty() || deltas_.back().kind != kind) deltas_.push_back({.kind = kind});
    deltas_.back().text += text;
}

}  // namespace reprise::tools
