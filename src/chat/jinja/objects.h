#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "chat/jinja/budget.h"
#include "chat/jinja/value.h"

// The heap objects behind a Value, and the Python type distinctions that code outside this folder need not
// know.
namespace reprise::jinja {

class Arguments;
using Kind = Value::Kind;

class Object {
public:
    Object() = default;
    virtual ~Object() = default;
    Object(const Object&) = delete;
    Object& operator=(const Object&) = delete;
};

/// Also holds the name of an undefined value, and the digits of an integer that had to become a float.
struct StringObject final : Object {
    static constexpr size_t kUncounted = SIZE_MAX;

    StringObject(Text contents, bool markup) : text(std::move(contents)), is_markup(markup) {}

    Text text;
    /// The result of `safe` or `escape`, which escapes for HTML any plain string that is added to it.
    bool is_markup;
    /// The length in characters, or kUncounted.
    std::atomic<size_t> length = kUncounted;
};

/// Python's kinds of sequence. All are held as lists.
enum class Flavor : uint8_t {
    list,
    tuple,
    group,      ///< A tuple from `groupby`, whose two items have names.
    range,      ///< Like a tuple, but cannot be added to.
    view,       ///< A dict's keys, values or items: it has a length, but no indices.
    generator,  ///< Always true, has no length, and gives each item only once.
};

struct Container : Object {
    Container();
    virtual void clear() = 0;

    /// Whether this render created it, and so may change it.
    bool is_local;
    bool is_changed = false;
};

struct ListObject final : Container {
    ListObject(List contents, Flavor kind) : items(std::move(contents)), flavor(kind) {}
    ~ListObject() override;
    void clear() override { items = {}; }

    List items;
    Flavor flavor;
};

struct DictObject final : Container {
    explicit DictObject(Dict contents) : entries(std::move(contents)) {}
    ~DictObject() override;
    void clear() override { entries = {}; }

    Dict entries;
};

/// An object whose behaviour is code: a function, a macro, a namespace, `loop`. If it holds values that the
/// template chooses, it keeps them in a list or dict, so that cycles and long chains are freed.
class Native : public Object {
public:
    [[nodiscard]] virtual std::string_view type_name() const = 0;
    /// Undefined if there is none. `self` is this object.
    virtual Value attribute(const Value& self, const Value& name);
    [[nodiscard]] virtual bool is_callable() const { return false; }
    virtual Value call(const Arguments& arguments);
    virtual void print(Text& out);
};

/// Breaks reference cycles. It exists for one render, on that render's thread. Only a container that was
/// changed can be part of a cycle, so emptying those at the end frees everything.
class Heap {
public:
    Heap();
    ~Heap();
    Heap(const Heap&) = delete;
    Heap& operator=(const Heap&) = delete;

    /// Returns the contents for modification. Fails for a container that was passed in to the render.
    static List& change_list(const Value& list);
    static Dict& change_dict(const Value& dict);

private:
    static void note_change(const Value& container);

    std::vector<std::weak_ptr<Container>> changed_;
};

/// Undefined, with a name for messages if `name` is a string.
Value make_undefined(const Value& name);
Value make_string(Text text, bool is_markup);
Value make_sequence(List items, Flavor flavor);

template <class T, class... Args>
Value make_native(Args&&... args) {
    budget::allocate(sizeof(T));
    return {Kind::object, std::make_shared<T>(std::forward<Args>(args)...)};
}

/// Null if `value` is something else.
template <class T = Native>
T* native_of(const Value& value) {
    return value.is(Kind::object) ? dynamic_cast<T*>(value.object().get()) : nullptr;
}

inline StringObject& string_object(const Value& value) {
    return static_cast<StringObject&>(*value.object());
}

inline ListObject& list_object(const Value& value) {
    return static_cast<ListObject&>(*value.object());
}

inline bool is_markup(const Value& value) {
    return value.is(Kind::string) && string_object(value).is_markup;
}

/// A string that is markup if `model` is.
inline Value string_like(const Value& model, Text text) {
    return make_string(std::move(text), is_markup(model));
}

inline bool has_flavor(const Value& value, Flavor flavor) {
    return value.is(Kind::list) && list_object(value).flavor == flavor;
}

inline bool is_tuple(const Value& value) {
    return has_flavor(value, Flavor::tuple) || has_flavor(value, Flavor::group);
}

/// An integer from JSON that needs more than 64 bits. It prints as it was given, and computes as a float.
inline bool is_big_integer(const Value& value) {
    return value.is(Kind::floating) && value.object();
}

/// Python's name for the type.
std::string type_name(const Value& value);

/// Fails with "`what` a value of type list" or the like; or, for an undefined value, with its name.
[[noreturn]] void fail_type(const std::string& what, const Value& value);

}  // namespace reprise::jinja
