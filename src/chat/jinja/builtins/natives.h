#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string_view>

#include "chat/jinja/arguments.h"
#include "chat/jinja/objects.h"

namespace reprise::jinja {

using Callback = std::function<Value(const Arguments&)>;

Value make_function(Callback callback);
Value bind_method(const Value& self, Function method);

/// Fails if `callee` cannot be called.
Value call(const Value& callee, const Arguments& arguments);

/// Jinja's `namespace()`. It is the only object whose attributes a template can set, so templates use it to
/// carry values out of a loop.
class Namespace final : public Native {
public:
    explicit Namespace(Dict attributes) : attributes_(std::move(attributes)) {}

    void set(const Value& name, Value value) { Heap::change_dict(attributes_).set(name, std::move(value)); }

    [[nodiscard]] std::string_view type_name() const override { return "Namespace"; }
    Value attribute(const Value& self, const Value& name) override;
    void print(Text& out) override;

private:
    Value attributes_;
};

/// The variable `loop`, which also drives its `for`.
class Loop final : public Native {
public:
    /// The loop's `if` filter. It can see what the body has done, so it is evaluated as late as possible.
    using Filter = std::function<bool(const Value& item)>;
    /// Renders the loop one level down, over other items.
    using Recursion = std::function<Value(const Value& items)>;

    /// `filter` and `recursion` may be empty. `depth` counts from 0.
    Loop(const Value& items, size_t depth, Filter filter, Recursion recursion);

    /// Moves to the next item, if there is one.
    std::optional<Value> next();
    /// The object may outlive its `for`, but must not call `filter` after this.
    void finish() { examined_ = SIZE_MAX; }

    [[nodiscard]] std::string_view type_name() const override { return "LoopContext"; }
    Value attribute(const Value& self, const Value& name) override;
    [[nodiscard]] bool is_callable() const override { return true; }
    Value call(const Arguments& arguments) override;

private:
    /// Whether there is a visited item at this index.
    bool reaches(size_t index);
    size_t length();
    static Value cycle(const Value& self, const Arguments& arguments);
    static Value changed(const Value& self, const Arguments& arguments);

    Value source_;
    /// The items that have passed the filter. Without one, this is `source_`.
    Value visited_;
    size_t examined_ = 0;
    /// The current item is the one before this.
    size_t position_ = 0;
    size_t depth_;
    Filter filter_;
    Recursion recursion_;
    /// A list of the arguments that `changed` last had.
    Value last_seen_;
};

}  // namespace reprise::jinja
