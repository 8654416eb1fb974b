#include "chat/tools/argument_reader.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/error.h"
#include "chat/json_schema/schema.h"
#include "chat/tools/raw_value.h"
#include "chat/tools/text.h"

namespace reprise::tools {
namespace {

using json_schema::Type;
using json_schema::Types;

class BracketedReader final : public ArgumentReader {
public:
    explicit BracketedReader(const ArgumentSyntax& syntax)
        : reader_(syntax.quote.size() > 1 ? std::string_view(syntax.quote) : std::string_view()) {}

    ReadState push(char byte, std::string& json) override { return progress_ = reader_.push(byte, json); }

    [[nodiscard]] std::string unread() const override {
        return progress_ == ReadState::failed ? reader_.unread() : std::string();
    }

private:
    LiteralReader reader_;
    ReadState progress_ = ReadState::more;
};

std::vector<json_schema::Property> properties_of(const Tool* tool) try {
    if (tool == nullptr || tool->parameters.empty()) return {};
    return json_schema::Builder().properties(
        json_schema::Schema(tool->parameters, json_schema::Strictness::lenient));
} catch (const Error&) {
    return {};  // The type of each value is then inferred from its text.
}

/// The marker that follows the last tagged argument.
std::string end_of_arguments(const CallSyntax& syntax) {
    return std::string(first_lexeme(syntax.tails.front() + syntax.close));
}

class TaggedReader final : public ArgumentReader {
public:
    TaggedReader(const CallSyntax& syntax, const Tool* tool)
        : syntax_(syntax.arguments), end_(end_of_arguments(syntax)), properties_(properties_of(tool)) {}

    ReadState push(char byte, std::string& json) override {
        if (!std::exchange(has_begun_, true)) json += '{';
        if (value_) return read_value(*value_, byte, json);
        held_ += byte;
        return read_key(json);
    }

    void flush(std::string& json) override {
        if (value_) value_->raw.flush(json);
    }

    [[nodiscard]] std::string unread() const override { return held_; }

private:
    struct Value {
        std::string_view padding;
        Terminator terminator;
        Trimmer trimmer;
        RawValue raw;
    };

    ReadState read_key(std::string& json) {
        const Enclosure* awkward = syntax_.multiline_string ? &*syntax_.multiline_string : nullptr;
        for (const Enclosure* form : {awkward, &syntax_.string, &syntax_.non_string}) {
            if (form == nullptr) continue;
            const PatternMatch found = match(form->open, held_);
            if (found.fit == PatternMatch::Fit::so_far) return ReadState::more;
            if (found.fit == PatternMatch::Fit::yes) return start_value(*form, found, json);
        }
        const PatternMatch::Fit fit = match(end_, held_).fit;
        if (fit != PatternMatch::Fit::yes)
            return fit == PatternMatch::Fit::no ? ReadState::failed : ReadState::more;
        json += '}';
        return ReadState::done;
    }

    ReadState start_value(const Enclosure& form, const PatternMatch& found, std::string& json) {
        if (std::exchange(has_members_, true)) json += ',';
        json += json_string(found.name) + ':';

        const std::string close = replaced(trim(form.close), {&kKey, 1}, found.name);
        const std::string_view padding = leading_space(form.close);
        value_ = Value{.padding = padding,
                       .terminator = Terminator(close),
                       .trimmer = Trimmer(trailing_space(form.open), padding),
                       .raw = RawValue(types_of(form, found.name))};

        const std::string start = std::exchange(held_, {}).substr(found.size);
        for (const char byte : start) {
            if (const ReadState progress = push(byte, json); progress != ReadState::more) return progress;
        }
        return ReadState::more;
    }

    [[nodiscard]] Types types_of(const Enclosure& form, std::string_view key) const {
        if (form != syntax_.non_string) return {Type::string};
        if (form != syntax_.string) return {};
        const auto property = std::ranges::find(properties_, key, &json_schema::Property::name);
        return property == properties_.end() ? Types::all() : property->types;
    }

    ReadState read_value(Value& value, char byte, std::string& json) {
        std::string passed;
        const bool has_ended = value.terminator.push(byte, passed);
        std::string kept;
        for (const char each : passed) kept += value.trimmer.push(each);
        if (has_ended) kept += value.trimmer.end(value.padding);

        for (size_t at = 0; at < kept.size(); ++at) {
            if (value.raw.push(kept[at], json)) continue;
            held_ = kept.substr(at) + value.terminator.held();
            return ReadState::failed;
        }
        if (!has_ended) return ReadState::more;
        const bool is_valid = value.raw.end(json);
        value_.reset();
        return is_valid ? ReadState::more : ReadState::failed;
    }

    const ArgumentSyntax& syntax_;
    std::string end_;
    std::vector<json_schema::Property> properties_;

    bool has_begun_ = false;
    bool has_members_ = false;
    std::string held_;  ///< The bytes buffered between values.
    std::optional<Value> value_;
};

}  // namespace

std::unique_ptr<ArgumentReader> ArgumentReader::make(const CallSyntax& syntax, const Tool* tool) {
    if (syntax.arguments.style == ArgumentSyntax::Style::tagged)
        return std::make_unique<TaggedReader>(syntax, tool);
    return std::make_unique<BracketedReader>(syntax.arguments);
}

std::vector<std::string> ArgumentReader::beginnings(const CallSyntax& syntax) {
    const ArgumentSyntax& arguments = syntax.arguments;
    if (arguments.style != ArgumentSyntax::Style::tagged) return {arguments.brackets.open};
    return {std::string(before(arguments.string.open, {&kKey, 1})), end_of_arguments(syntax)};
}

}  // namespace reprise::tools
