#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "chat/json_schema/value.h"

namespace reprise::json_schema {

/// Finds what a `$ref` names within one schema. It fetches nothing.
class References {
public:
    struct Target {
        const Value* value = nullptr;  ///< Null if there is none.
        const Value* resource = nullptr;
        bool is_remote = false;
        bool is_ambiguous = false;  ///< Several schemas have the name, and this is the first.
    };

    /// `root` must outlive this.
    explicit References(const Value& root);

    /// `resource` is the schema that `#` refers to at the place of the reference.
    [[nodiscard]] Target resolve(std::string_view reference, const Value& resource) const;

    /// Whether `#` refers to this schema when it is used inside it.
    static bool is_resource(const Value& schema);

private:
    void add_names(const Value& value);
    void add_name(std::string_view name, const Value& value);

    const Value& root_;
    std::set<std::string, std::less<>> ambiguous_;
    std::map<std::string, const Value*, std::less<>> named_;  ///< By `$id`, and by `#` and `$anchor`.
};

}  // namespace reprise::json_schema
