// Jinja's tests: what may follow `is`.

#include <array>

#include "chat/jinja/arithmetic.h"
#include "chat/jinja/builtins/builtins.h"
#include "chat/jinja/builtins/natives.h"
#include "chat/jinja/comparison.h"
#include "chat/jinja/objects.h"
#include "chat/jinja/printing.h"

namespace reprise::jinja {
namespace {

template <bool (*predicate)(const Value&)>
Value plain(const Value& self, const Arguments& arguments) {
    arguments.expect_none();
    return predicate(self);
}

template <Kind kind>
bool has_kind(const Value& value) {
    return value.is(kind);
}

template <bool wanted>
bool is_boolean(const Value& value) {
    return value.is(Kind::boolean) && value.boolean() == wanted;
}

template <int remainder>
bool has_parity(const Value& value) {
    return equal(calculate(value, Operator::modulo, 2), remainder);
}

bool is_defined(const Value& value) {
    return !value.is(Kind::undefined);
}

bool is_integer(const Value& value) {
    return value.is(Kind::integer) || is_big_integer(value);
}

bool is_float(const Value& value) {
    return value.is(Kind::floating) && !is_big_integer(value);
}

bool is_number(const Value& value) {
    return value.is_number();
}

// Python asks only whether it has the methods, and an undefined value has them all.
bool is_iterable(const Value& value) {
    return value.is(Kind::object) ? native_of<Loop>(value) != nullptr
                                  : !value.is(Kind::none) && !value.is_number();
}

bool is_sequence(const Value& value) {
    return is_iterable(value) && !value.is(Kind::object) && !has_flavor(value, Flavor::view) &&
           !has_flavor(value, Flavor::generator);
}

bool is_callable(const Value& value) {
    const Native* native = native_of(value);
    return native ? native->is_callable() : value.is(Kind::undefined);
}

template <Function (*find)(std::string_view)>
bool names_builtin(const Value& value) {
    return value.is(Kind::string) && find(value.text().bytes()) != nullptr;
}

Value is_lower_case(const Value& self, const Arguments& arguments) {
    return find_builtin(string_methods(), "islower")(to_string(self), arguments);
}

Value is_upper_case(const Value& self, const Arguments& arguments) {
    return find_builtin(string_methods(), "isupper")(to_string(self), arguments);
}

Value is_divisible(const Value& self, const Arguments& arguments) {
    const auto [divisor] = arguments.bind("num");
    return equal(calculate(self, Operator::modulo, divisor.value()), 0);
}

Value is_same(const Value& self, const Arguments& arguments) {
    const auto [parameter] = arguments.bind("other");
    const Value& other = parameter.value();
    if (self.kind() != other.kind() || self.is(Kind::undefined)) return false;
    return self.object() && !self.is(Kind::string) ? self.object() == other.object() : equal(self, other);
}

template <Relation relation>
Value relates(const Value& self, const Arguments& arguments) {
    const auto [other] = arguments.bind(relation == Relation::in ? "seq" : "other");
    return holds(self, relation, other.value());
}

constexpr auto kTests = std::to_array<Builtin>({
    {"defined", plain<is_defined>},
    {"undefined", plain<has_kind<Kind::undefined>>},
    {"none", plain<has_kind<Kind::none>>},
    {"boolean", plain<has_kind<Kind::boolean>>},
    {"true", plain<is_boolean<true>>},
    {"false", plain<is_boolean<false>>},
    {"integer", plain<is_integer>},
    {"float", plain<is_float>},
    {"number", plain<is_number>},
    {"string", plain<has_kind<Kind::string>>},
    {"escaped", plain<is_markup>},
    {"mapping", plain<has_kind<Kind::dict>>},
    {"iterable", plain<is_iterable>},
    {"sequence", plain<is_sequence>},
    {"callable", plain<is_callable>},
    {"filter", plain<names_builtin<find_filter>>},
    {"test", plain<names_builtin<find_test>>},
    {"even", plain<has_parity<0>>},
    {"odd", plain<has_parity<1>>},
    {"divisibleby", is_divisible},
    {"lower", is_lower_case},
    {"upper", is_upper_case},
    {"sameas", is_same},
    {"in", relates<Relation::in>},
    {"==", relates<Relation::equal>},
    {"eq", relates<Relation::equal>},
    {"equalto", relates<Relation::equal>},
    {"!=", relates<Relation::unequal>},
    {"ne", relates<Relation::unequal>},
    {"<", relates<Relation::less>},
    {"lt", relates<Relation::less>},
    {"lessthan", relates<Relation::less>},
    {"<=", relates<Relation::less_equal>},
    {"le", relates<Relation::less_equal>},
    {">", relates<Relation::greater>},
    {"gt", relates<Relation::greater>},
    {"greaterthan", relates<Relation::greater>},
    {">=", relates<Relation::greater_equal>},
    {"ge", relates<Relation::greater_equal>},
});

}  // namespace

Function find_test(std::string_view name) {
    return find_builtin(kTests, name);
}

}  // namespace reprise::jinja
