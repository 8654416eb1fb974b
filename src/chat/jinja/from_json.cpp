#include <nlohmann/json.hpp>

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "chat/jinja/budget.h"
#include "chat/jinja/errors.h"
#include "chat/jinja/objects.h"
#include "chat/jinja/value.h"

namespace reprise::jinja {
namespace {

constexpr size_t kMaxDepth = 256;

// Builds values straight from the parser's events, which alone keep the digits of a large integer.
class Builder final : public nlohmann::json::json_sax_t {
public:
    explicit Builder(uint32_t tag) : tag_(tag) {}

    [[nodiscard]] const Value& result() const { return values_.front(); }

    bool null() override { return add(nullptr); }
    bool boolean(bool value) override { return add(value); }
    bool number_integer(int64_t value) override { return add(value); }
    bool number_unsigned(uint64_t value) override {
        if (std::in_range<int64_t>(value)) return add(value);
        return number_float(static_cast<double>(value), std::to_string(value));
    }
    bool number_float(double value, const std::string& digits) override {
        if (digits.find_first_not_of("-0123456789") != std::string::npos) return add(value);
        return add({Kind::floating, Value(digits).object(), value});
    }
    bool string(std::string& value) override { return add(Text(value, tag_)); }
    bool key(std::string& value) override { return string(value); }
    bool binary(binary_t& /*value*/) override { return false; }

    bool start_array(size_t /*size*/) override { return open(); }
    bool end_array() override { return add(close()); }
    bool start_object(size_t /*size*/) override { return open(); }
    bool end_object() override {
        List items = close();
        Dict dict;
        for (size_t index = 0; index < items.size(); index += 2) {
            dict.set(std::move(items[index]), std::move(items[index + 1]));
        }
        return add(std::move(dict));
    }

    bool parse_error(size_t position, const std::string& /*token*/,
                     const nlohmann::json::exception& /*error*/) override {
        fail("not valid JSON at byte " + std::to_string(position));
    }

private:
    bool add(Value value) {
        budget::allocate(sizeof(Value));
        values_.push_back(std::move(value));
        return true;
    }

    bool open() {
        if (starts_.size() == kMaxDepth) fail("JSON nests more than " + std::to_string(kMaxDepth) + " deep");
        starts_.push_back(std::ssize(values_));
        return true;
    }

    List close() {
        const auto start = values_.begin() + starts_.back();
        List items(std::make_move_iterator(start), std::make_move_iterator(values_.end()));
        values_.erase(start, values_.end());
        starts_.pop_back();
        return items;
    }

    uint32_t tag_;
    /// The members of all open containers, and where those of each begin.
    List values_;
    std::vector<ptrdiff_t> starts_;
};

}  // namespace

Value Value::from_json(std::string_view json, uint32_t tag) {
    budget::spend(json.size() / 4);
    Builder builder(tag);
    nlohmann::json::sax_parse(json, &builder);
    return builder.result();
}

}  // namespace reprise::jinja
