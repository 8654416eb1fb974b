#include "chat/jinja/to_json.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "chat/jinja/budget.h"
#include "chat/jinja/comparison.h"
#include "chat/jinja/objects.h"
#include "chat/jinja/printing.h"
#include "chat/jinja/strings.h"

namespace reprise::jinja {
namespace {

std::string escape_for_json(char32_t code) {
    const size_t known = std::u32string_view(U"\"\\\b\f\n\r\t").find(code);
    if (known != std::string::npos) return {'\\', "\"\\bfnrt"[known]};
    if (code < 0x10000) return hex_escape("\\u", code, 4);
    code -= 0x10000;
    return escape_for_json(0xD800 + (code >> 10U)) + escape_for_json(0xDC00 + (code & 0x3FFU));
}

class Writer {
public:
    Writer(Text& out, const JsonStyle& style) : out_(out), style_(style) {}

    void write(const Value& value) {
        const budget::Level level;
        if (value.is(Kind::string)) {
            write_string(value.text());
        } else if (value.is(Kind::dict)) {
            write_dict(value.dict());
        } else if (has_flavor(value, Flavor::list) || has_flavor(value, Flavor::generator) ||
                   is_tuple(value)) {
            write_between("[", value.list(), "]", [&](const Value& item) { write(item); });
        } else {
            write_scalar(value);
        }
    }

private:
    void write_scalar(const Value& value) {
        if (value.is(Kind::none)) {
            out_.append("null");
        } else if (value.is(Kind::boolean)) {
            out_.append(value.boolean() ? "true" : "false");
        } else if (!value.is_number()) {
            fail_type("JSON cannot hold", value);
        } else if (std::isnan(value.number())) {
            out_.append("NaN");
        } else if (std::isinf(value.number())) {
            out_.append(value.number() < 0 ? "-Infinity" : "Infinity");
        } else {
            print(out_, value);
        }
    }

    void write_string(const Text& text) {
        const char32_t last_plain = style_.is_ascii ? '~' : 0x10FFFF;
        const auto is_special = [=](char32_t code) {
            return code < ' ' || code == '"' || code == '\\' || code > last_plain;
        };
        out_.append("\"");
        append_escaped(out_, text, is_special, escape_for_json);
        out_.append("\"");
    }

    void write_entry(const Dict::Entry& entry) {
        if (entry.first.is(Kind::string)) {
            write_string(entry.first.text());
        } else {
            out_.append("\"");
            write_scalar(entry.first);
            out_.append("\"");
        }
        out_.append(style_.key_separator);
        write(entry.second);
    }

    void write_dict(const Dict& dict) {
        const auto write_one = [&](const Dict::Entry& entry) { write_entry(entry); };
        if (!style_.sorts_keys) {
            write_between("{", dict, "}", write_one);
            return;
        }
        budget::allocate(dict.size(), sizeof(Dict::Entry));
        std::vector<Dict::Entry> sorted(dict.begin(), dict.end());
        std::ranges::stable_sort(
            sorted, [](const auto& a, const auto& b) { return std::is_lt(compare(a.first, b.first)); });
        write_between("{", sorted, "}", write_one);
    }

    void write_between(const char* open, const auto& items, const char* close, auto write_item) {
        out_.append(open);
        ++depth_;
        bool is_first = true;
        for (const auto& item : items) {
            if (!std::exchange(is_first, false)) out_.append(style_.item_separator);
            break_line();
            write_item(item);
        }
        --depth_;
        if (!items.empty()) break_line();
        out_.append(close);
    }

    void break_line() {
        if (!style_.indent) return;
        out_.append("\n");
        out_.append(repeated(*style_.indent, depth_));
    }

    Text& out_;
    const JsonStyle& style_;
    size_t depth_ = 0;
};

}  // namespace

Text to_json(const Value& value, const JsonStyle& style) {
    Text out;
    Writer(out, style).write(value);
    return out;
}

}  // namespace reprise::jinja
