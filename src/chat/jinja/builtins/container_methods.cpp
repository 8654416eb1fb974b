#include <algorithm>
#include <array>
#include <iterator>
#include <utility>

#include "chat/jinja/access.h"
#include "chat/jinja/budget.h"
#include "chat/jinja/builtins/builtins.h"
#include "chat/jinja/comparison.h"
#include "chat/jinja/errors.h"
#include "chat/jinja/objects.h"

namespace reprise::jinja {
namespace {

Value list_index(const Value& self, const Arguments& arguments) {
    const auto [wanted, start, stop] = arguments.bind("value", "start", "stop");
    const int64_t size = std::ssize(self.list());
    const auto place = [&](int64_t index) {
        return std::clamp<int64_t>(index < 0 ? index + size : index, 0, size);
    };
    for (int64_t index = place(start.integer_or(0)); index < place(stop.integer_or(size)); ++index) {
        if (equal(self.list()[index], wanted.value())) return index;
    }
    fail("the item is not in the list");
}

Value list_count(const Value& self, const Arguments& arguments) {
    const auto [wanted] = arguments.bind("value");
    size_t matches = 0;
    for (const Value& item : self.list()) matches += equal(item, wanted.value()) ? 1 : 0;
    return matches;
}

Value list_copy(const Value& self, const Arguments& arguments) {
    arguments.expect_none();
    return self.list();
}

Value list_append(const Value& self, const Arguments& arguments) {
    const auto [item] = arguments.bind("object");
    budget::allocate(sizeof(Value));
    Heap::change_list(self).push_back(item.value());
    return nullptr;
}

Value list_extend(const Value& self, const Arguments& arguments) {
    const auto [items] = arguments.bind("iterable");
    std::ranges::move(items_of(items.value()), std::back_inserter(Heap::change_list(self)));
    return nullptr;
}

Value list_insert(const Value& self, const Arguments& arguments) {
    const auto [index, item] = arguments.bind("index", "object");
    List& items = Heap::change_list(self);
    const int64_t place = index.integer() < 0 ? index.integer() + std::ssize(items) : index.integer();
    budget::allocate(sizeof(Value));
    budget::spend(items.size() / 8);
    items.insert(items.begin() + std::clamp<int64_t>(place, 0, std::ssize(items)), item.value());
    return nullptr;
}

Value take_out(List& items, int64_t index) {
    if (index < 0) index += std::ssize(items);
    if (index < 0 || index >= std::ssize(items)) fail("the list has no item to pop there");
    budget::spend((items.size() - index) / 8);
    Value item = std::move(items[index]);
    items.erase(items.begin() + index);
    return item;
}

Value list_pop(const Value& self, const Arguments& arguments) {
    const auto [index] = arguments.bind("index");
    return take_out(Heap::change_list(self), index.integer_or(-1));
}

Value list_remove(const Value& self, const Arguments& arguments) {
    take_out(Heap::change_list(self), list_index(self, arguments).integer());
    return nullptr;
}

Value list_reverse(const Value& self, const Arguments& arguments) {
    arguments.expect_none();
    budget::spend(self.list().size() / 8);
    std::ranges::reverse(Heap::change_list(self));
    return nullptr;
}

Value list_clear(const Value& self, const Arguments& arguments) {
    arguments.expect_none();
    Heap::change_list(self).clear();
    return nullptr;
}

Value dict_get(const Value& self, const Arguments& arguments) {
    const auto [key, fallback] = arguments.bind("key", "default");
    const Value* value = self.dict().find(key.value());
    return value ? *value : fallback.value_or(nullptr);
}

Value dict_items(const Value& self, const Arguments& arguments) {
    arguments.expect_none();
    return make_sequence(pairs_of(self.dict()), Flavor::view);
}

Value dict_keys(const Value& self, const Arguments& arguments) {
    arguments.expect_none();
    return make_sequence(items_of(self), Flavor::view);
}

Value dict_values(const Value& self, const Arguments& arguments) {
    arguments.expect_none();
    List values;
    for (const auto& entry : self.dict()) values.push_back(entry.second);
    return make_sequence(std::move(values), Flavor::view);
}

Value dict_copy(const Value& self, const Arguments& arguments) {
    arguments.expect_none();
    return make_dict({.positional = {self}});
}

Value dict_update(const Value& self, const Arguments& arguments) {
    Dict& dict = Heap::change_dict(self);
    for (const auto& [key, value] : make_dict(arguments)) dict.set(key, value);
    return nullptr;
}

Value dict_pop(const Value& self, const Arguments& arguments) {
    const auto [key, fallback] = arguments.bind("key", "default");
    Dict& dict = Heap::change_dict(self);
    if (!dict.find(key.value()) && !fallback.given) fail("the key to pop is not in the dict");
    Value value = dict_get(self, arguments);
    dict.erase(key.value());
    return value;
}

Value dict_setdefault(const Value& self, const Arguments& arguments) {
    const auto [key, fallback] = arguments.bind("key", "default");
    Value value = dict_get(self, arguments);
    Heap::change_dict(self).set(key.value(), value);
    return value;
}

Value dict_clear(const Value& self, const Arguments& arguments) {
    arguments.expect_none();
    Heap::change_dict(self) = {};
    return nullptr;
}

constexpr auto kTupleMethods = std::to_array<Builtin>({{"index", list_index}, {"count", list_count}});

constexpr auto kListMethods =
    std::to_array<Builtin>({{"index", list_index}, {"count", list_count}, {"copy", list_copy}});

constexpr auto kListMutators = std::to_array<Builtin>({
    {"append", list_append},
    {"extend", list_extend},
    {"insert", list_insert},
    {"pop", list_pop},
    {"remove", list_remove},
    {"reverse", list_reverse},
    {"clear", list_clear},
});

constexpr auto kDictMethods = std::to_array<Builtin>({
    {"get", dict_get},
    {"items", dict_items},
    {"keys", dict_keys},
    {"values", dict_values},
    {"copy", dict_copy},
});

constexpr auto kDictMutators = std::to_array<Builtin>({
    {"update", dict_update},
    {"pop", dict_pop},
    {"setdefault", dict_setdefault},
    {"clear", dict_clear},
});

}  // namespace

Function find_method(const Value& self, std::string_view name) {
    if (self.is(Kind::dict)) return find_builtin(kDictMethods, name);
    if (self.is(Kind::string)) return find_builtin(string_methods(), name);
    if (has_flavor(self, Flavor::list)) return find_builtin(kListMethods, name);
    return is_tuple(self) || has_flavor(self, Flavor::range) ? find_builtin(kTupleMethods, name) : nullptr;
}

Function find_mutator(const Value& self, std::string_view name) {
    if (self.is(Kind::dict)) return find_builtin(kDictMutators, name);
    return has_flavor(self, Flavor::list) ? find_builtin(kListMutators, name) : nullptr;
}

Dict make_dict(const Arguments& arguments) {
    if (arguments.positional.size() > 1) fail("too many arguments: a dict is made from at most one");
    Dict dict;
    for (const Value& source : arguments.positional) {
        if (source.is(Kind::undefined)) fail_type("cannot make a dict of", source);
        if (source.is(Kind::dict)) {
            for (const auto& [key, value] : source.dict()) dict.set(key, value);
            continue;
        }
        for (const Value& item : items_of(source)) {
            const List pair = items_of(item);
            if (pair.size() != 2) fail("a dict is made from pairs");
            dict.set(pair[0], pair[1]);
        }
    }
    for (const auto& [key, value] : arguments.keywords) dict.set(key, value);
    return dict;
}

}  // namespace reprise::jinja
