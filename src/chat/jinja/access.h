#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "chat/jinja/value.h"

// Attribute, item and slice access. All but `length_of` and `items_of` fail on an undefined value.
namespace reprise::jinja {

/// `object.name`: a method or attribute, or else an item, or else undefined.
Value get_attribute(const Value& object, const Value& name);

/// `object[key]`: an item, or else a method or attribute, or else undefined.
Value get_item(const Value& object, const Value& key);

/// A method or attribute, with no fallback to an item.
Value get_member(const Value& object, const Value& name);

struct SliceBounds {
    std::optional<int64_t> start;
    std::optional<int64_t> stop;
    int64_t step = 1;
};

/// `object[start:stop:step]`.
Value get_slice(const Value& object, const SliceBounds& bounds);

size_t length_of(const Value& value);

/// What a loop would visit: items, keys or characters. This uses up a generator.
List items_of(const Value& value);

/// A dict's entries, as tuples.
List pairs_of(const Dict& dict);

}  // namespace reprise::jinja
