#include <algorithm>
#include <array>
#include <ctime>
#include <string>
#include <utility>

#include "chat/jinja/budget.h"
#include "chat/jinja/builtins/builtins.h"
#include "chat/jinja/builtins/natives.h"
#include "chat/jinja/errors.h"
#include "chat/jinja/printing.h"
#include "chat/jinja/template.h"

namespace reprise::jinja {
namespace {

constexpr size_t kLongestRange = 100'000;  // As in Python's sandbox.

Value range(const Arguments& arguments) {
    const auto [first, second, third] = arguments.bind("start", "stop", "step");
    const int64_t stop = second.given ? second.integer() : first.integer();
    const int64_t step = third.given ? third.integer() : 1;
    if (step == 0) fail("the step of a range cannot be zero");
    List numbers;
    for (int64_t number = second.given ? first.integer() : 0; step > 0 ? number < stop : number > stop;) {
        if (numbers.size() == kLongestRange)
            fail("a range has more than " + std::to_string(kLongestRange) + " items");
        numbers.emplace_back(number);
        if (__builtin_add_overflow(number, step, &number)) break;
    }
    return make_sequence(std::move(numbers), Flavor::range);
}

class Cycler final : public Native {
public:
    explicit Cycler(List items) : items_(std::move(items)) {
        if (items_.list().empty()) fail("a cycler needs something to cycle through");
    }

    [[nodiscard]] std::string_view type_name() const override { return "Cycler"; }

    Value attribute(const Value& self, const Value& name) override {
        if (name.text().bytes() == "current") return items_.list()[position_];
        if (name.text().bytes() == "next") return bind_method(self, next);
        if (name.text().bytes() == "reset") return bind_method(self, reset);
        return make_undefined(name);
    }

private:
    static Value next(const Value& self, const Arguments& arguments) {
        arguments.expect_none();
        auto& cycler = static_cast<Cycler&>(*self.object());
        const List& items = cycler.items_.list();
        return items[std::exchange(cycler.position_, (cycler.position_ + 1) % items.size())];
    }

    static Value reset(const Value& self, const Arguments& arguments) {
        arguments.expect_none();
        static_cast<Cycler&>(*self.object()).position_ = 0;
        return nullptr;
    }

    Value items_;
    size_t position_ = 0;
};

Value joiner(const Arguments& arguments) {
    const auto [separator] = arguments.bind("sep");
    return make_function(
        [text = to_string(separator.value_or(", ")), is_used = false](const Arguments&) mutable {
            return std::exchange(is_used, true) ? text : Value("");
        });
}

Value raise_exception(const Arguments& arguments) {
    const auto [message] = arguments.bind("message");
    throw Raised(to_text(message.value()).bytes());
}

// Python fills in some conversions itself. Its time has no zone, and ours has no fraction of a second.
std::string format_conversion(const std::string& conversion, const std::tm& time) {
    if (conversion == "%z" || conversion == "%Z") return "";
    if (conversion == "%f") return "000000";
    std::array<char, 128> buffer{};
    return {buffer.data(), std::strftime(buffer.data(), buffer.size(), conversion.c_str(), &time)};
}

Text format_time(const Text& format, std::time_t now) {
    std::tm time{};
    if (!localtime_r(&now, &time)) fail("the time is out of range");
    const std::string& bytes = format.bytes();
    budget::spend(bytes.size());
    Text out;
    size_t copied = 0;
    for (size_t percent = bytes.find('%'); percent != std::string::npos; percent = bytes.find('%', copied)) {
        const size_t end =
            std::min(bytes.find_first_not_of("-_^#0123456789EO", percent + 1), bytes.size() - 1) + 1;
        out.append(format, copied, percent);
        out.append(format_conversion(bytes.substr(percent, end - percent), time),
                   format.slice(percent, end).first_tag());
        copied = end;
    }
    out.append(format, copied, format.size());
    return out;
}

}  // namespace

Value find_global(const Value& name, const RenderOptions& options) {
    const std::string_view which = name.text().bytes();
    if (which == "range") return make_function(range);
    if (which == "dict") return make_function(make_dict);
    if (which == "joiner") return make_function(joiner);
    if (which == "raise_exception") return make_function(raise_exception);
    if (which == "namespace") {
        return make_function(
            [](const Arguments& arguments) { return make_native<Namespace>(make_dict(arguments)); });
    }
    if (which == "cycler") {
        return make_function(
            [](const Arguments& arguments) { return make_native<Cycler>(arguments.positional); });
    }
    if (which == "strftime_now") {
        return make_function([now = options.now.value_or(std::time(nullptr))](const Arguments& arguments) {
            const auto [format] = arguments.bind("format");
            return Value(format_time(format.text(), now));
        });
    }
    return make_undefined(name);
}

}  // namespace reprise::jinja
