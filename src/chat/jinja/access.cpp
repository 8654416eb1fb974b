#include "chat/jinja/access.h"

#include <algorithm>
#include <utility>

#include "chat/jinja/budget.h"
#include "chat/jinja/builtins/builtins.h"
#include "chat/jinja/builtins/natives.h"
#include "chat/jinja/characters.h"
#include "chat/jinja/errors.h"
#include "chat/jinja/objects.h"

namespace reprise::jinja {
namespace {

bool has_indices(const Value& value) {
    if (value.is(Kind::string)) return true;
    return value.is(Kind::list) && !has_flavor(value, Flavor::view) && !has_flavor(value, Flavor::generator);
}

Value substring(const Value& string, size_t start, size_t count) {
    const Text& text = string.text();
    if (length_of(string) == text.size()) return string_like(string, text.slice(start, start + count));
    const std::string_view bytes = text.bytes();
    const size_t begin = offset_of_character(bytes, start);
    return string_like(string, text.slice(begin, begin + offset_of_character(bytes.substr(begin), count)));
}

Value item_at(const Value& sequence, int64_t index) {
    const auto length = static_cast<int64_t>(length_of(sequence));
    if (index < -length || index >= length) return {};
    if (index < 0) index += length;
    return sequence.is(Kind::string) ? substring(sequence, index, 1) : sequence.list()[index];
}

// The first index of a slice, and how many it has.
std::pair<int64_t, int64_t> resolve(const SliceBounds& bounds, int64_t length) {
    const bool is_forward = bounds.step > 0;
    const int64_t low = is_forward ? 0 : -1;
    const int64_t high = low + length;
    const auto place = [&](std::optional<int64_t> index, int64_t fallback) {
        return index ? std::clamp(*index < 0 ? *index + length : *index, low, high) : fallback;
    };
    const int64_t start = place(bounds.start, is_forward ? low : high);
    const int64_t distance = place(bounds.stop, is_forward ? high : low) - start;
    if (distance == 0 || (distance > 0) != is_forward) return {start, 0};
    return {start, (distance - (is_forward ? 1 : -1)) / bounds.step + 1};
}

}  // namespace

Value get_member(const Value& object, const Value& name) {
    if (object.is(Kind::undefined)) fail_type("cannot look into", object);
    if (Native* native = native_of(object)) return native->attribute(object, name);
    const std::string& bytes = name.text().bytes();
    if (const Function method = find_method(object, bytes)) return bind_method(object, method);
    if (has_flavor(object, Flavor::group) && (bytes == "grouper" || bytes == "list")) {
        return object.list()[bytes == "list" ? 1 : 0];
    }
    return make_undefined(name);
}

Value get_attribute(const Value& object, const Value& name) {
    if (object.is(Kind::dict) && !find_method(object, name.text().bytes())) {
        const Value* item = object.dict().find(name);
        return item ? *item : make_undefined(name);
    }
    return get_member(object, name);
}

Value get_item(const Value& object, const Value& key) {
    if (object.is(Kind::undefined)) fail_type("cannot look into", object);
    if (object.is(Kind::dict)) {
        if (const Value* item = object.dict().find(key)) return *item;
    }
    if (key.is_integral() && has_indices(object)) return item_at(object, key.integer());
    return key.is(Kind::string) ? get_member(object, key) : Value();
}

Value get_slice(const Value& object, const SliceBounds& bounds) {
    if (!has_indices(object)) fail_type("cannot slice", object);
    if (bounds.step == 0) fail("the step of a slice cannot be zero");
    const auto [start, count] = resolve(bounds, static_cast<int64_t>(length_of(object)));
    if (object.is(Kind::string)) {
        if (bounds.step == 1) return substring(object, start, count);
        const List characters = items_of(object);
        Text text;
        for (int64_t index = 0; index < count; ++index)
            text.append(characters[start + index * bounds.step].text());
        return string_like(object, std::move(text));
    }
    List items;
    items.reserve(count);
    for (int64_t index = 0; index < count; ++index)
        items.push_back(object.list()[start + index * bounds.step]);
    return make_sequence(std::move(items), is_tuple(object) ? Flavor::tuple : list_object(object).flavor);
}

size_t length_of(const Value& value) {
    if (value.is(Kind::string)) {
        std::atomic<size_t>& length = string_object(value).length;
        if (length == StringObject::kUncounted) length = count_characters(value.text().bytes());
        return length;
    }
    if (value.is(Kind::list) && !has_flavor(value, Flavor::generator)) return value.list().size();
    if (value.is(Kind::dict)) return value.dict().size();
    if (!value.is(Kind::undefined)) fail_type("cannot take the length of", value);
    return 0;
}

List items_of(const Value& value) {
    if (has_flavor(value, Flavor::generator)) return std::exchange(list_object(value).items, {});
    if (value.is(Kind::none) || value.is_number() || value.is(Kind::object))
        fail_type("cannot loop over", value);
    budget::allocate(length_of(value), sizeof(Value));
    if (value.is(Kind::list)) return value.list();
    List items;
    items.reserve(length_of(value));
    if (value.is(Kind::dict)) {
        for (const auto& entry : value.dict()) items.push_back(entry.first);
    } else if (value.is(Kind::string)) {
        const Text& text = value.text();
        for (size_t begin = 0, end = 0; begin < text.size(); begin = end) {
            end += character_at(text.bytes(), begin).size;
            items.emplace_back(text.slice(begin, end));
        }
    }
    return items;
}

List pairs_of(const Dict& dict) {
    List pairs;
    pairs.reserve(dict.size());
    for (const auto& [key, value] : dict) pairs.push_back(make_sequence({key, value}, Flavor::tuple));
    return pairs;
}

}  // namespace reprise::jinja
