#include <algorithm>
#include <array>
#include <string>
#include <utility>
#include <vector>

#include "chat/jinja/access.h"
#include "chat/jinja/arithmetic.h"
#include "chat/jinja/budget.h"
#include "chat/jinja/builtins/builtins.h"
#include "chat/jinja/comparison.h"
#include "chat/jinja/errors.h"
#include "chat/jinja/objects.h"
#include "chat/jinja/printing.h"
#include "chat/jinja/strings.h"

namespace reprise::jinja {
namespace {

/// Gets the part of an item that an `attribute` such as "function.name" or "0" names, or the item itself if
/// there is no attribute.
class Getter {
public:
    explicit Getter(const Parameter& attribute, bool ignores_case = false, const Parameter& fallback = {})
        : ignores_case_(ignores_case), fallback_(fallback.is_set() ? fallback.value() : Value()) {
        if (!attribute.is_set()) return;
        if (!attribute.value().is(Kind::string)) {
            path_.push_back(attribute.value());
            return;
        }
        for (const std::string_view part : split(attribute.bytes(), ".")) {
            const bool is_index = !part.empty() && part.find_first_not_of("0123456789") == std::string::npos;
            path_.push_back(is_index ? Value(parse_integer(part, 10).value_or(INT64_MAX)) : Value(part));
        }
    }

    Value operator()(Value item) const {
        budget::spend(1 + path_.size());
        for (const Value& key : path_) {
            item = get_item(item, key);
            if (item.is(Kind::undefined) && !fallback_.is(Kind::undefined)) item = fallback_;
        }
        if (ignores_case_ && item.is(Kind::string)) return change_case(item.text(), Case::lower);
        return item;
    }

private:
    List path_;
    bool ignores_case_;
    Value fallback_;
};

Value generator(List items) {
    return make_sequence(std::move(items), Flavor::generator);
}

List sorted(List items, bool is_reversed, const auto& key_of) {
    std::vector<std::pair<Value, Value>> keyed;
    keyed.reserve(items.size());
    for (const Value& item : items) keyed.emplace_back(key_of(item), item);
    std::ranges::stable_sort(keyed, [&](const auto& a, const auto& b) {
        return std::is_lt(is_reversed ? compare(b.first, a.first) : compare(a.first, b.first));
    });
    std::ranges::transform(keyed, items.begin(), [](auto& entry) { return std::move(entry.second); });
    return items;
}

/// A filter or test that an argument names, with the arguments after that one.
class NamedFunction {
public:
    NamedFunction(const Arguments& arguments, size_t index, Function (*find)(std::string_view))
        : name_(
              Parameter{"name", index < arguments.positional.size() ? &arguments.positional[index] : nullptr}
                  .bytes()),
          function_(find(name_)),
          arguments_{
              {arguments.positional.begin() + static_cast<ptrdiff_t>(index) + 1, arguments.positional.end()},
              arguments.keywords} {}

    Value operator()(const Value& item) const {
        const budget::Level level;
        if (!function_) fail("there is no filter or test '" + std::string(name_) + "'");
        return function_(item, arguments_);
    }

private:
    std::string_view name_;
    Function function_;
    Arguments arguments_;
};

Value length(const Value& self, const Arguments& arguments) {
    arguments.expect_none();
    return length_of(self);
}

Value list(const Value& self, const Arguments& arguments) {
    arguments.expect_none();
    return items_of(self);
}

Value items(const Value& self, const Arguments& arguments) {
    arguments.expect_none();
    if (self.is(Kind::undefined)) return generator({});
    if (!self.is(Kind::dict)) fail_type("cannot take the items of", self);
    return generator(pairs_of(self.dict()));
}

Value first(const Value& self, const Arguments& arguments) {
    arguments.expect_none();
    if (self.is(Kind::string) || has_flavor(self, Flavor::list)) return get_item(self, 0);
    List all = items_of(self);
    if (all.empty()) return {};
    if (has_flavor(self, Flavor::generator)) {
        budget::spend(all.size());
        list_object(self).items.assign(all.begin() + 1, all.end());
    }
    return all.front();
}

Value last(const Value& self, const Arguments& arguments) {
    arguments.expect_none();
    if (self.is(Kind::string) || has_flavor(self, Flavor::list)) return get_item(self, -1);
    if (has_flavor(self, Flavor::generator)) fail_type("cannot take the last item of", self);
    const List all = items_of(self);
    return all.empty() ? Value() : all.back();
}

Value reverse(const Value& self, const Arguments& arguments) {
    arguments.expect_none();
    if (self.is(Kind::string)) return get_slice(self, {.step = -1});
    List all = items_of(self);
    std::ranges::reverse(all);
    // Python can walk a sequence backwards, but has to collect a generator.
    return make_sequence(std::move(all),
                         has_flavor(self, Flavor::generator) ? Flavor::list : Flavor::generator);
}

Value join_filter(const Value& self, const Arguments& arguments) {
    const auto [separator, attribute] = arguments.bind("d", "attribute");
    const Getter get(attribute);
    Text joined;
    bool is_first = true;
    for (const Value& item : items_of(self)) {
        if (!std::exchange(is_first, false) && separator.given != nullptr) print(joined, separator.value());
        print(joined, get(item));
    }
    return joined;
}

Value map(const Value& self, const Arguments& arguments) {
    if (!is_true(self)) return generator({});
    List all = items_of(self);
    if (arguments.positional.empty() && arguments.keywords.find("attribute") != nullptr) {
        const auto [attribute, fallback] = arguments.bind("attribute", "default");
        std::ranges::transform(all, all.begin(), Getter(attribute, false, fallback));
    } else {
        std::ranges::transform(all, all.begin(), NamedFunction(arguments, 0, find_filter));
    }
    return generator(std::move(all));
}

template <bool keeps, bool has_attribute>
Value select(const Value& self, const Arguments& arguments) {
    if (!is_true(self)) return generator({});
    const size_t test_index = has_attribute ? 1 : 0;
    if (arguments.positional.size() < test_index) fail("the attribute to select by is missing");
    const Getter get({"attribute", has_attribute ? arguments.positional.data() : nullptr});
    std::optional<NamedFunction> test;
    if (arguments.positional.size() > test_index) test.emplace(arguments, test_index, find_test);
    List all = items_of(self);
    std::erase_if(all,
                  [&](const Value& item) { return is_true(test ? (*test)(get(item)) : get(item)) != keeps; });
    return generator(std::move(all));
}

Value unique(const Value& self, const Arguments& arguments) {
    const auto [is_case_sensitive, attribute] = arguments.bind("case_sensitive", "attribute");
    const Getter key_of(attribute, !is_case_sensitive.flag());
    Dict seen;
    List kept;
    for (const Value& item : items_of(self)) {
        seen.set(key_of(item), nullptr);
        if (seen.size() > kept.size()) kept.push_back(item);
    }
    return generator(std::move(kept));
}

Value sort(const Value& self, const Arguments& arguments) {
    const auto [is_reversed, is_case_sensitive, attribute] =
        arguments.bind("reverse", "case_sensitive", "attribute");
    std::vector<Getter> getters;
    if (attribute.given && attribute.value().is(Kind::string)) {
        for (const std::string_view part : split(attribute.bytes(), ",")) {
            const Value path = part;
            getters.emplace_back(Parameter{"attribute", &path}, !is_case_sensitive.flag());
        }
    } else {
        getters.emplace_back(attribute, !is_case_sensitive.flag());
    }
    return sorted(items_of(self), is_reversed.flag(), [&](const Value& item) {
        List key;
        for (const Getter& get : getters) key.push_back(get(item));
        return key;
    });
}

Value dictsort(const Value& self, const Arguments& arguments) {
    const auto [is_case_sensitive, by, is_reversed] = arguments.bind("case_sensitive", "by", "reverse");
    if (!self.is(Kind::dict)) fail_type("dictsort needs a dict, not", self);
    const std::string_view part = by.bytes_if_set().value_or("key");
    if (part != "key" && part != "value") fail("dictsort sorts by 'key' or by 'value'");
    const Value index = part == "key" ? 0 : 1;
    return sorted(pairs_of(self.dict()), is_reversed.flag(),
                  Getter({"by", &index}, !is_case_sensitive.flag()));
}

Value groupby(const Value& self, const Arguments& arguments) {
    const auto [attribute, fallback, is_case_sensitive] =
        arguments.bind("attribute", "default", "case_sensitive");
    const Getter label_of(attribute, false, fallback);
    const Getter key_of(attribute, !is_case_sensitive.flag(), fallback);
    const List all = sorted(items_of(self), false, key_of);
    List groups;
    for (auto begin = all.begin(); begin != all.end();) {
        const Value key = key_of(*begin);
        const auto end =
            std::find_if(begin + 1, all.end(), [&](const Value& item) { return !equal(key_of(item), key); });
        groups.push_back(make_sequence({label_of(*begin), List(begin, end)}, Flavor::group));
        begin = end;
    }
    return groups;
}

template <Relation better>
Value extreme(const Value& self, const Arguments& arguments) {
    const auto [is_case_sensitive, attribute] = arguments.bind("case_sensitive", "attribute");
    const List all = items_of(self);
    const auto is_better = [](const Value& a, const Value& b) { return holds(a, better, b); };
    return all.empty()
               ? Value()
               : *std::ranges::min_element(all, is_better, Getter(attribute, !is_case_sensitive.flag()));
}

Value sum(const Value& self, const Arguments& arguments) {
    const auto [attribute, start] = arguments.bind("attribute", "start");
    const Getter get(attribute);
    Value total = start.value_or(0);
    for (const Value& item : items_of(self)) total = calculate(std::move(total), Operator::add, get(item));
    return total;
}

Value batch(const Value& self, const Arguments& arguments) {
    const auto [size, fill] = arguments.bind("linecount", "fill_with");
    List rows;
    List row;
    for (const Value& item : items_of(self)) {
        if (std::ssize(row) == size.integer()) rows.emplace_back(std::exchange(row, {}));
        row.push_back(item);
    }
    if (row.empty()) return generator(std::move(rows));
    if (fill.is_set() && std::ssize(row) < size.integer()) {
        budget::allocate(size.integer(), sizeof(Value));
        row.resize(size.integer(), fill.value());
    }
    rows.emplace_back(std::move(row));
    return generator(std::move(rows));
}

Value slice(const Value& self, const Arguments& arguments) {
    const auto [slices, fill] = arguments.bind("slices", "fill_with");
    const int64_t count = slices.integer();
    if (count == 0) fail("division by zero");
    const List all = items_of(self);
    List columns;
    auto begin = all.begin();
    for (int64_t index = 0; index < count; ++index) {
        const bool is_long = index < std::ssize(all) % count;
        const auto end = begin + std::ssize(all) / count + (is_long ? 1 : 0);
        List column(std::exchange(begin, end), end);
        if (fill.is_set() && !is_long) column.push_back(fill.value());
        columns.emplace_back(std::move(column));
    }
    return generator(std::move(columns));
}

constexpr auto kSequenceFilters = std::to_array<Builtin>({
    {"length", length},
    {"count", length},
    {"list", list},
    {"items", items},
    {"first", first},
    {"last", last},
    {"reverse", reverse},
    {"join", join_filter},
    {"map", map},
    {"select", select<true, false>},
    {"reject", select<false, false>},
    {"selectattr", select<true, true>},
    {"rejectattr", select<false, true>},
    {"unique", unique},
    {"sort", sort},
    {"dictsort", dictsort},
    {"groupby", groupby},
    {"min", extreme<Relation::less>},
    {"max", extreme<Relation::greater>},
    {"sum", sum},
    {"batch", batch},
    {"slice", slice},
});

}  // namespace

std::span<const Builtin> sequence_filters() {
    return kSequenceFilters;
}

}  // namespace reprise::jinja
