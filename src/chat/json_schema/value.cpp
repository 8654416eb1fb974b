#include "chat/json_schema/value.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <bit>
#include <cmath>
#include <cstdint>
#include <utility>

#include "base/error.h"
#include "base/utf8.h"

namespace reprise::json_schema {
namespace {

constexpr size_t kMaxBytes = 4UZ << 20U;
constexpr size_t kMaxValues = 100'000;
constexpr size_t kMaxDepth = 256;

using Json = nlohmann::json;

class ValueReader final : public Json::json_sax_t {
public:
    Value take() && { return std::move(root_); }

    bool null() override { return add({.text = "null"}); }
    bool boolean(bool value) override {
        return add({.type = Type::boolean, .text = value ? "true" : "false"});
    }
    bool number_integer(int64_t value) override { return add_number(value, std::to_string(value)); }
    bool number_unsigned(uint64_t value) override { return add_number(value, std::to_string(value)); }
    bool number_float(double value, const std::string& text) override { return add_number(value, text); }
    bool string(std::string& value) override { return add({.type = Type::string, .text = value}); }
    bool binary(Json::binary_t& /*value*/) override { return false; }
    bool start_object(size_t /*size*/) override { return open(Type::object); }
    bool start_array(size_t /*size*/) override { return open(Type::array); }
    bool end_object() override { return close(); }
    bool end_array() override { return close(); }

    bool key(std::string& value) override {
        key_ = value;
        return true;
    }

    bool parse_error(size_t position, const std::string& /*token*/,
                     const Json::exception& /*failure*/) override {
        throw Error(ErrorKind::invalid, fmt::format("is not valid JSON at byte {}", position));
    }

private:
    bool add_number(long double number, const std::string& text) {
        const Type type = std::trunc(number) == number ? Type::integer : Type::number;
        return add({.type = type, .text = text, .number = number});
    }

    bool add(Value value) {
        place(std::move(value));
        return true;
    }

    bool open(Type type) {
        if (open_.size() == kMaxDepth) {
            throw Error(ErrorKind::invalid,
                        fmt::format("is nested more than {} deep: move parts to `$defs`", kMaxDepth));
        }
        open_.push_back(&place({.type = type}));
        return true;
    }

    bool close() {
        open_.pop_back();
        return true;
    }

    Value& place(Value value) {
        if (++values_ > kMaxValues)
            throw Error(ErrorKind::invalid, fmt::format("holds more than {} values: shorten it", kMaxValues));
        if (open_.empty()) return root_ = std::move(value);
        Value& parent = *open_.back();
        if (parent.type == Type::object) {
            value.key = key_;
            const auto [entry, is_new] = parent.index.try_emplace(key_, parent.children.size());
            if (!is_new) return parent.children[entry->second] = std::move(value);
        }
        return parent.children.emplace_back(std::move(value));
    }

    Value root_;
    std::vector<Value*> open_;
    std::string key_;
    size_t values_ = 0;
};

void append_fingerprint(const Value& value, std::string& to) {
    if (value.is_number()) {
        to += fmt::format("{:a}", value.number + 0);  // The sum turns -0 into 0.
    } else if (value.type == Type::array) {
        to += '[';
        for (const Value& element : value.children) append_fingerprint(element, to);
    } else if (value.type == Type::object) {
        to += '{';
        for (const auto& [key, place] : value.index)
            append_fingerprint(value.children[place], to += quote(key));
    } else {
        to += value.type == Type::string ? quote(value.text) : value.text;
    }
    to += ';';
}

}  // namespace

Value Value::parse(std::string_view json) {
    if (json.size() > kMaxBytes) throw Error(ErrorKind::invalid, "is longer than 4 MiB: shorten it");
    ValueReader reader;
    Json::sax_parse(json, &reader);
    return std::move(reader).take();
}

const Value* Value::find(std::string_view name) const {
    const auto found = index.find(name);
    return found == index.end() ? nullptr : &children[found->second];
}

std::string Value::fingerprint() const {
    std::string print;
    append_fingerprint(*this, print);
    return print;
}

std::u32string decode(std::string_view text) {
    std::u32string characters;
    for (const char letter : utf8::repair(text)) {
        const auto byte = static_cast<uint8_t>(letter);
        const auto marks = static_cast<unsigned>(std::countl_one(byte));
        const char32_t bits = byte & (0x7FU >> marks);
        if (marks == 1) {
            characters.back() = (characters.back() << 6U) | bits;
        } else {
            characters += bits;
        }
    }
    return characters;
}

std::string quote(std::string_view text) {
    constexpr std::string_view kEscaped = "\"\\\b\f\n\r\t";
    constexpr std::string_view kLetters = "\"\\bfnrt";
    std::string quoted = "\"";
    for (const char byte : text) {
        if (const size_t index = kEscaped.find(byte); index != std::string_view::npos) {
            quoted += {'\\', kLetters[index]};
        } else if (static_cast<uint8_t>(byte) < 0x20) {
            quoted += fmt::format("\\u{:04x}", static_cast<uint8_t>(byte));
        } else {
            quoted += byte;
        }
    }
    return quoted + '"';
}

std::string shorten(std::string_view text) {
    constexpr size_t kMaxQuotedBytes = 200;
    if (text.size() <= kMaxQuotedBytes) return std::string(text);
    return "..." + utf8::repair(text.substr(text.size() - kMaxQuotedBytes));
}

}  // namespace reprise::json_schema
