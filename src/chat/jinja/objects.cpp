#include "chat/jinja/objects.h"

#include <array>
#include <cassert>

#include "chat/jinja/errors.h"

namespace reprise::jinja {
namespace {

constinit thread_local Heap* current_heap = nullptr;

// A loop can nest containers a million deep, so inner containers are queued rather than destroyed
// recursively.
template <class Contents>
void destroy(Contents& contents) {
    static constinit thread_local std::vector<Contents>* waiting = nullptr;
    if (waiting) {
        waiting->push_back(std::move(contents));
        return;
    }
    std::vector<Contents> queue;
    waiting = &queue;
    contents = Contents();
    while (!queue.empty()) {
        const Contents last = std::move(queue.back());
        queue.pop_back();
    }
    waiting = nullptr;
}

}  // namespace

Container::Container() : is_local(current_heap != nullptr) {}

ListObject::~ListObject() {
    destroy(items);
}

DictObject::~DictObject() {
    destroy(entries);
}

Value Native::attribute(const Value& /*self*/, const Value& name) {
    return make_undefined(name);
}

Value Native::call(const Arguments& /*arguments*/) {
    fail("cannot call a value of type " + std::string(type_name()));
}

void Native::print(Text& out) {
    out.append("<" + std::string(type_name()) + ">");
}

Heap::Heap() {
    assert(!current_heap);
    current_heap = this;
}

Heap::~Heap() {
    for (const std::weak_ptr<Container>& changed : changed_) {
        if (const std::shared_ptr<Container> container = changed.lock()) container->clear();
    }
    current_heap = nullptr;
}

List& Heap::change_list(const Value& list) {
    note_change(list);
    return list_object(list).items;
}

Dict& Heap::change_dict(const Value& dict) {
    note_change(dict);
    return static_cast<DictObject&>(*dict.object()).entries;
}

void Heap::note_change(const Value& container) {
    auto object = std::static_pointer_cast<Container>(container.object());
    if (!object->is_local) fail("cannot change a " + type_name(container) + " of the input; change a copy");
    if (!std::exchange(object->is_changed, true)) current_heap->changed_.emplace_back(object);
}

Value make_undefined(const Value& name) {
    return {Kind::undefined, name.is(Kind::string) ? name.object() : nullptr};
}

Value make_string(Text text, bool is_markup) {
    budget::allocate(sizeof(StringObject));
    return {Kind::string, std::make_shared<StringObject>(std::move(text), is_markup)};
}

Value make_sequence(List items, Flavor flavor) {
    budget::allocate(sizeof(ListObject) + items.size() * sizeof(Value));
    return {Kind::list, std::make_shared<ListObject>(std::move(items), flavor)};
}

std::string type_name(const Value& value) {
    static constexpr std::array kKinds{"Undefined", "NoneType", "bool", "int",
                                       "float",     "str",      "list", "dict"};
    static constexpr std::array kFlavors{"list", "tuple", "tuple", "range", "dict view", "generator"};
    if (const Native* native = native_of(value)) return std::string(native->type_name());
    if (value.is(Kind::list)) return kFlavors.at(std::to_underlying(list_object(value).flavor));
    return kKinds.at(std::to_underlying(value.kind()));
}

void fail_type(const std::string& what, const Value& value) {
    if (value.is(Kind::undefined) && value.object()) {
        fail("'" + string_object(value).text.bytes().substr(0, 100) + "' is undefined");
    }
    fail(what + " a value of type " + type_name(value));
}

}  // namespace reprise::jinja
