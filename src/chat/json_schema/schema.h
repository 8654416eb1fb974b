#pragma once

#include <compare>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/relaxed_keyword.h"

/// JSON Schema to GBNF. docs/schemas.md says what is enforced, what is relaxed, and the limits.
///
/// Every failure is an `invalid` Error whose message is worded to follow the name of a field or flag, as in
/// "is satisfied by nothing: at #/properties/tags, minItems is above maxItems".
namespace reprise::json_schema {

/// The type of a JSON value. As in JSON Schema, `number` includes `integer`.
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

/// How values are spelled. The default is JSON, but tool calls use many variants of it.
struct Notation {
    std::string open_quote = "\"";
    std::string close_quote = "\"";

    /// With escapes, the quote is `"` or `'`. Without, a string ends at the first `close_quote`, whether or
    /// not the white space at the start of that is there, and only a small `maxLength` is enforced.
    bool has_escapes = true;

    bool has_bare_keys = false;
    bool sorts_keys = false;
    bool allows_any_order = false;  ///< Of an object's members.

    /// These include the white space around them. If `comma` is empty, any usual white space is allowed.
    std::string comma;
    std::string colon;

    bool has_python_booleans = false;
    bool has_python_null = false;

    auto operator<=>(const Notation&) const = default;
};

/// A whole grammar, whose `root` matches JSON that satisfies the schema. `{}` stands for any object.
/// The keywords that it does not enforce go to `relaxed`, unless that is null.
std::string to_grammar(std::string_view schema_json, std::vector<RelaxedKeyword>* relaxed = nullptr);

/// A GBNF item that matches just `text`, which is UTF-8.
std::string literal(std::string_view text);

/// Which faults in a schema are errors. Anything else that cannot be enforced is relaxed, and
/// Builder::relaxed lists it.
enum class Strictness : uint8_t {
    lenient,  ///< None. This is for tools, whose schemas the user seldom wrote and cannot fix.
    normal,   ///< An unknown `type`, a dangling local `$ref`, and a value that is not a schema.
    strict,   ///< Every mistake, and every keyword that an answer could violate.
};

class SchemaDocument;

/// A parsed schema. It is immutable and thread-safe, and copies are cheap.
class Schema {
public:
    explicit Schema(std::string_view json, Strictness strictness = Strictness::normal);

    /// Whether it is `{}`.
    [[nodiscard]] bool is_blank() const;
    [[nodiscard]] bool is_strict() const;

private:
    friend class Builder;
    std::shared_ptr<const SchemaDocument> document_;
};

struct Property {
    std::string name;
    bool required = false;
    Types types;
    std::vector<std::string> choices;  ///< The allowed strings, unescaped, if the schema lists them.
};

/// The name of a caller's rule for a key and its value.
struct MemberRule {
    std::string name;
    bool is_required = false;
};

/// Builds one grammar from many schemas and from the caller's own rules. Equal rules are shared.
///
/// Functions that return a string return the name of a rule. A rule for JSON has no white space around it.
/// The builder is not thread-safe.
class Builder {
public:
    Builder();
    ~Builder();
    Builder(Builder&&) noexcept;
    Builder& operator=(Builder&&) noexcept;

    /// Adds a rule in GBNF, under a new name that resembles `hint`, which may be any text.
    std::string add_rule(std::string_view hint, std::string_view body);

    /// Matches the values of the schema that have one of `types`. Throws if there are none, and the builder
    /// can still be used then. The builder keeps the schema alive.
    std::string rule_for(const Schema& schema, Types types = Types::all(), const Notation& notation = {});

    /// The same for the value of one property of an object.
    std::string rule_for(const Schema& schema, std::string_view property, Types types = Types::all(),
                         const Notation& notation = {});

    /// The properties that an object schema lists, in order, except unsatisfiable ones. A union has the
    /// properties of all its branches, and a property is required if every branch requires it.
    std::vector<Property> properties(const Schema& schema);

    /// Whether an object of the schema is meant to have properties besides the listed ones.
    bool invites_others(const Schema& schema);
    /// For a caller that builds its own object rule from properties(), with additional properties if
    /// `has_others`. Records as relaxed the keywords that only the rule for a whole object can enforce.
    void relax_whole_object(const Schema& schema, bool has_others);

    /// For the same caller. Matches one or more members in any order, as far as any_order.h says. `other` is
    /// the rule for a further member, or empty.
    std::string some_of(std::span<const MemberRule> members, const std::string& other,
                        std::string_view separator);

    /// The keywords that the rules for `schema` do not enforce. Call it once they are made, and before those
    /// of another schema. Throws if there are any and the schema is strict.
    std::vector<RelaxedKeyword> relaxed(const Schema& schema);

    /// Matches the bounded white space, or none, that may stand after a bracket or a comma.
    std::string space();

    /// Matches any text, even an empty one, that does not contain `terminator`, which must not be empty.
    std::string text_without(std::string_view terminator);

    /// Matches any text up to and including the first `terminator`.
    std::string text_through(std::string_view terminator);

    /// The grammar, with `root` as the body of its first rule. Throws if it is too large.
    [[nodiscard]] std::string finish(std::string_view root) const;

private:
    struct Parts;
    std::unique_ptr<Parts> parts_;
};

}  // namespace reprise::json_schema
