#include "chat/tools/raw_value.h"

#include "chat/tools/text.h"

namespace reprise::tools {

using json_schema::Type;

bool RawValue::push(char byte, std::string& json) {
    if (state_ == State::string) {
        append_escaped(json, byte);
        return true;
    }
    if (state_ == State::blank && !is_space(byte)) choose(byte);
    if (state_ == State::container) {
        read(byte, json);
        return progress_ != ReadState::failed;
    }
    text_ += byte;
    read(byte, literal_);
    if (progress_ == ReadState::failed) become_string(json);
    return true;
}

bool RawValue::end(std::string& json) {
    if (state_ == State::container) return progress_ == ReadState::done;
    if (state_ != State::string) {
        read(' ', literal_);
        if (progress_ == ReadState::done && allows(literal_.front())) {
            json += literal_;
            return true;
        }
        become_string(json);
    }
    json += '"';
    return true;
}

void RawValue::flush(std::string& json) {
    if (state_ == State::in_doubt && types_.has(Type::string)) become_string(json);
}

void RawValue::choose(char first) {
    const bool is_container = first == '[' || first == '{';
    state_ = is_container && !types_.has(Type::string) ? State::container : State::in_doubt;
    if (!allows(first) || first == '(') progress_ = ReadState::failed;
}

void RawValue::read(char byte, std::string& json) {
    if (progress_ == ReadState::more) {
        progress_ = reader_.push(byte, json);
    } else if (!is_space(byte)) {
        progress_ = ReadState::failed;
    }
}

void RawValue::become_string(std::string& json) {
    json += '"';
    for (const char byte : text_) append_escaped(json, byte);
    state_ = State::string;
}

/// Whether a value that starts with this byte should be parsed as a literal rather than as a string. If the
/// schema allows no string, any literal is preferred.
bool RawValue::allows(char first) const {
    if (!types_.has(Type::string)) return true;
    if (first == '[') return types_.has(Type::array);
    if (first == '{') return types_.has(Type::object);
    if (first == 'n' || first == 'N') return types_.has(Type::null);
    if (std::string_view("tTfF").contains(first)) return types_.has(Type::boolean);
    if (first != '-' && !is_digit(first)) return false;
    return types_.has(literal_.find_first_of(".eE") == std::string::npos ? Type::integer : Type::number);
}

}  // namespace reprise::tools
