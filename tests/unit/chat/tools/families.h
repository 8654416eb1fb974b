#pragma once

#include <ostream>
#include <string>
#include <string_view>
#include <vector>

namespace reprise::tools {

struct Family {
    std::string name;
    std::string source;

    friend std::ostream& operator<<(std::ostream& out, const Family& family) { return out << family.name; }
};

/// A small template for each family of formats, written for these tests.
const std::vector<Family>& own_families();
const Family& family(std::string_view name);

/// The published templates in `../shared`, if that is there.
const std::vector<Family>& shared_families();

}  // namespace reprise::tools
