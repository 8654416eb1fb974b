#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "chat/json_schema/ranges.h"

namespace reprise::json_schema {

/// Follows the GBNF that a Builder prints, as llama.cpp would: with one stack for each alternative.
class Matcher {
public:
    explicit Matcher(std::string_view grammar);

    [[nodiscard]] bool matches(std::string_view text) const;

    /// The most stacks that it held at once while reading `text`.
    [[nodiscard]] size_t max_ways(std::string_view text) const;

private:
    struct Item {
        std::string rule;  ///< If empty, it is one of `characters`.
        CharSet characters;
        Count count{1, 1};

        auto operator<=>(const Item&) const = default;
    };
    using Stack = std::vector<Item>;  ///< What comes next is last.

    void read_rule(std::string_view line);
    void expand(Stack stack, std::vector<Stack>& ready) const;
    std::vector<Stack> read(std::string_view text, size_t& most) const;

    std::map<std::string, std::vector<Stack>> rules_;
};

}  // namespace reprise::json_schema
