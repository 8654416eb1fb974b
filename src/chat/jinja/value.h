#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "chat/jinja/text.h"

namespace reprise::jinja {

class Dict;
class Object;
class Value;

using List = std::vector<Value>;

/// A value in a template. Copies share their contents, so they are cheap. A value that was created outside a
/// render is never changed, so any number of threads may read it and render with it.
///
///     const Value message = Dict{{"role", "user"}, {"content", Text(words, tag)}};
///     const Value variables = Dict{{"messages", List{message}}, {"tools", nullptr}};
class Value {
public:
    /// An `object` is something that only a template makes, such as a macro or a namespace.
    enum class Kind : uint8_t { undefined, none, boolean, integer, floating, string, list, dict, object };

    /// Undefined.
    Value() = default;

    // NOLINTBEGIN(google-explicit-constructor,misc-explicit-constructor): values are written as literals.
    Value(std::nullptr_t) : kind_(Kind::none) {}
    template <std::integral Integer>
    Value(Integer integer)
        : kind_(std::same_as<Integer, bool> ? Kind::boolean : Kind::integer),
          bits_(static_cast<int64_t>(integer)) {}
    Value(double number);
    Value(Text text);
    Value(std::string bytes) : Value(Text(std::move(bytes))) {}
    Value(std::string_view bytes) : Value(std::string(bytes)) {}
    Value(const char* bytes) : Value(std::string(bytes)) {}
    Value(List list);
    Value(Dict dict);
    // NOLINTEND(google-explicit-constructor,misc-explicit-constructor)

    /// Keeps the order of keys, and distinguishes integers from floats. Every string and key is tagged with
    /// `tag`. Throws an Error if this is not JSON, or nests more than 256 deep.
    static Value from_json(std::string_view json, uint32_t tag = 0);

    [[nodiscard]] Kind kind() const { return kind_; }
    [[nodiscard]] bool is(Kind kind) const { return kind_ == kind; }
    /// As in Python, a boolean is an integer, and an integer is a number.
    [[nodiscard]] bool is_integral() const { return is(Kind::integer) || is(Kind::boolean); }
    [[nodiscard]] bool is_number() const { return is_integral() || is(Kind::floating); }

    // Each of these asserts that the value is of its kind.
    [[nodiscard]] bool boolean() const { return integer() != 0; }
    [[nodiscard]] int64_t integer() const;
    [[nodiscard]] double number() const;
    [[nodiscard]] const Text& text() const;
    [[nodiscard]] const List& list() const;
    [[nodiscard]] const Dict& dict() const;

    // The rest is for use inside this folder: see objects.h.
    Value(Kind kind, std::shared_ptr<Object> object, double number = 0);
    [[nodiscard]] const std::shared_ptr<Object>& object() const { return object_; }

private:
    Kind kind_ = Kind::undefined;
    int64_t bits_ = 0;
    std::shared_ptr<Object> object_;
};

/// A map that keeps insertion order, like Python's dict. Tags are ignored when keys are compared.
class Dict {
public:
    using Entry = std::pair<Value, Value>;

    Dict() = default;
    Dict(std::initializer_list<Entry> entries);

    /// Null if absent. The pointer lasts until the next change.
    [[nodiscard]] const Value* find(const Value& key) const;
    /// Throws an Error for a key that Python cannot hash: a list or a dict.
    void set(Value key, Value value);
    void erase(const Value& key);

    [[nodiscard]] size_t size() const { return entries_.size(); }
    [[nodiscard]] bool empty() const { return entries_.empty(); }
    [[nodiscard]] auto begin() const { return entries_.begin(); }
    [[nodiscard]] auto end() const { return entries_.end(); }

private:
    /// `size()` if absent.
    [[nodiscard]] size_t position_of(const Value& key) const;
    void update_index();

    std::vector<Entry> entries_;
    /// Positions by the hash of their key. Empty while the dict is small enough to search.
    std::unordered_multimap<size_t, size_t> index_;
};

}  // namespace reprise::jinja
