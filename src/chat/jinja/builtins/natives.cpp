#include "chat/jinja/builtins/natives.h"

#include <algorithm>
#include <utility>

#include "chat/jinja/access.h"
#include "chat/jinja/comparison.h"
#include "chat/jinja/errors.h"
#include "chat/jinja/printing.h"

namespace reprise::jinja {
namespace {

class NativeFunction final : public Native {
public:
    explicit NativeFunction(Callback callback) : callback_(std::move(callback)) {}

    [[nodiscard]] std::string_view type_name() const override { return "function"; }
    [[nodiscard]] bool is_callable() const override { return true; }
    Value call(const Arguments& arguments) override { return callback_(arguments); }

private:
    Callback callback_;
};

}  // namespace

Value make_function(Callback callback) {
    return make_native<NativeFunction>(std::move(callback));
}

Value bind_method(const Value& self, Function method) {
    return make_function([=](const Arguments& arguments) { return method(self, arguments); });
}

Value call(const Value& callee, const Arguments& arguments) {
    Native* native = native_of(callee);
    if (!native) fail_type("cannot call", callee);
    return native->call(arguments);
}

Value Namespace::attribute(const Value& /*self*/, const Value& name) {
    // Python's sandbox hides what looks private.
    const Value* value = name.text().bytes().starts_with('_') ? nullptr : attributes_.dict().find(name);
    return value ? *value : make_undefined(name);
}

void Namespace::print(Text& out) {
    out.append("<Namespace ");
    print_repr(out, attributes_);
    out.append(">");
}

Loop::Loop(const Value& items, size_t depth, Filter filter, Recursion recursion)
    : source_(items.is(Kind::list) && !has_flavor(items, Flavor::generator) ? items : items_of(items)),
      visited_(filter ? Value(List()) : source_),
      depth_(depth),
      filter_(std::move(filter)),
      recursion_(std::move(recursion)) {}

std::optional<Value> Loop::next() {
    if (!reaches(position_)) return std::nullopt;
    return visited_.list()[position_++];
}

bool Loop::reaches(size_t index) {
    while (filter_ && index >= visited_.list().size() && examined_ < source_.list().size()) {
        Value item = source_.list()[examined_++];
        if (!filter_(item)) continue;
        budget::allocate(sizeof(Value));
        Heap::change_list(visited_).push_back(std::move(item));
    }
    return index < visited_.list().size();
}

size_t Loop::length() {
    reaches(SIZE_MAX);
    return std::max(visited_.list().size(), position_);
}

Value Loop::attribute(const Value& self, const Value& name) {
    const std::string_view which = name.text().bytes();
    if (which == "index0") return position_ - 1;
    if (which == "index") return position_;
    if (which == "first") return position_ == 1;
    if (which == "last") return !reaches(position_);
    if (which == "length") return length();
    if (which == "revindex0") return length() - position_;
    if (which == "revindex") return length() - position_ + 1;
    if (which == "depth0") return depth_;
    if (which == "depth") return depth_ + 1;
    if (which == "previtem" && position_ > 1 && reaches(position_ - 2)) return visited_.list()[position_ - 2];
    if (which == "nextitem" && reaches(position_)) return visited_.list()[position_];
    if (which == "cycle") return bind_method(self, cycle);
    if (which == "changed") return bind_method(self, changed);
    return make_undefined(name);
}

Value Loop::call(const Arguments& arguments) {
    if (!recursion_) fail("only a loop that is marked 'recursive' can be called");
    const auto [items] = arguments.bind("iterable");
    return recursion_(items.value());
}

Value Loop::cycle(const Value& self, const Arguments& arguments) {
    const List& choices = arguments.positional;
    if (choices.empty()) fail("loop.cycle needs something to cycle through");
    return choices[(static_cast<const Loop&>(*self.object()).position_ - 1) % choices.size()];
}

Value Loop::changed(const Value& self, const Arguments& arguments) {
    Value& last = static_cast<Loop&>(*self.object()).last_seen_;
    if (equal(last, arguments.positional)) return false;
    last = List();
    Heap::change_list(last) = arguments.positional;
    return true;
}

}  // namespace reprise::jinja
