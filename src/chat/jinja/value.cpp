#include "chat/jinja/value.h"

#include <bit>
#include <cassert>

#include "chat/jinja/budget.h"
#include "chat/jinja/comparison.h"
#include "chat/jinja/objects.h"

namespace reprise::jinja {
namespace {

constexpr size_t kMaxSearchedEntries = 12;

}  // namespace

Value::Value(double number) : Value(Kind::floating, nullptr, number) {}

Value::Value(Text text) : Value(make_string(std::move(text), false)) {}

Value::Value(List list) : Value(make_sequence(std::move(list), Flavor::list)) {}

Value::Value(Dict dict) : Value(Kind::dict, std::make_shared<DictObject>(std::move(dict))) {
    budget::allocate(sizeof(DictObject));
}

Value::Value(Kind kind, std::shared_ptr<Object> object, double number)
    : kind_(kind), bits_(std::bit_cast<int64_t>(number)), object_(std::move(object)) {}

int64_t Value::integer() const {
    assert(is_integral());
    return bits_;
}

double Value::number() const {
    return is(Kind::floating) ? std::bit_cast<double>(bits_) : static_cast<double>(integer());
}

const Text& Value::text() const {
    assert(is(Kind::string));
    return string_object(*this).text;
}

const List& Value::list() const {
    assert(is(Kind::list));
    return list_object(*this).items;
}

const Dict& Value::dict() const {
    assert(is(Kind::dict));
    return static_cast<const DictObject&>(*object_).entries;
}

Dict::Dict(std::initializer_list<Entry> entries) {
    for (const auto& [key, value] : entries) set(key, value);
}

const Value* Dict::find(const Value& key) const {
    const size_t position = position_of(key);
    return position < size() ? &entries_[position].second : nullptr;
}

void Dict::set(Value key, Value value) {
    if (key.is(Kind::dict) || has_flavor(key, Flavor::list)) fail_type("a key cannot be", key);
    if (const size_t position = position_of(key); position < size()) {
        entries_[position].second = std::move(value);
        return;
    }
    budget::allocate(2, sizeof(Entry));  // With its place in the index.
    entries_.emplace_back(std::move(key), std::move(value));
    update_index();
}

void Dict::erase(const Value& key) {
    const size_t position = position_of(key);
    if (position == size()) return;
    entries_.erase(entries_.begin() + static_cast<ptrdiff_t>(position));
    index_.clear();
    update_index();
}

size_t Dict::position_of(const Value& key) const {
    if (index_.empty()) {
        size_t position = 0;
        while (position < size() && !equal(entries_[position].first, key)) ++position;
        return position;
    }
    for (auto [candidate, end] = index_.equal_range(hash(key)); candidate != end; ++candidate) {
        if (equal(entries_[candidate->second].first, key)) return candidate->second;
    }
    return size();
}

void Dict::update_index() {
    if (size() <= kMaxSearchedEntries) return;
    while (index_.size() < size()) index_.emplace(hash(entries_[index_.size()].first), index_.size());
}

}  // namespace reprise::jinja
