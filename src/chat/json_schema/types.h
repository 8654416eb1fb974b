#pragma once

#include <compare>
#include <cstdint>
#include <initializer_list>

namespace reprise::json_schema {

/// Of a JSON value. As in JSON Schema, `number` takes in `integer`.
enum class Type : uint8_t { null, boolean, integer, number, string, array, object };

/// A set of types. One that has `number` has `integer` too.
class Types {
public:
    constexpr Types() = default;
    constexpr Types(std::initializer_list<Type> types) {
        for (const Type type : types) bits_ |= bit(type) | (type == Type::number ? bit(Type::integer) : 0);
    }

    static constexpr Types all() {
        return {Type::null, Type::boolean, Type::number, Type::string, Type::array, Type::object};
    }

    [[nodiscard]] constexpr bool has(Type type) const { return (bits_ & bit(type)) != 0; }
    [[nodiscard]] constexpr bool empty() const { return bits_ == 0; }

    constexpr Types& operator|=(Types other) {
        bits_ |= other.bits_;
        return *this;
    }
    constexpr Types& operator&=(Types other) {
        bits_ &= other.bits_;
        return *this;
    }
    [[nodiscard]] constexpr Types operator&(Types other) const { return other &= *this; }

    constexpr auto operator<=>(const Types&) const = default;

private:
    static constexpr unsigned bit(Type type) { return 1U << static_cast<unsigned>(type); }

    unsigned bits_ = 0;
};

}  // namespace reprise::json_schema
