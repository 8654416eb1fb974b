#pragma once

#include <cstddef>

#include "chat/json_schema/resolver.h"

namespace reprise::json_schema {

/// Proves that a value generated for one branch of a `oneOf` satisfies no other branch. If it finds no proof,
/// it assumes that they overlap. The documents must outlive it.
class Overlap {
public:
    /// Whether a value generated for `shape` may satisfy more than one of `branches`.
    bool may_satisfy_several(const Shape& shape, const Nodes& branches);

private:
    bool may_satisfy(const Nodes& written, const Nodes& rival, size_t depth);
    bool may_satisfy(const Shape& written, const Nodes& rival, size_t depth);
    bool may_satisfy(const Shape& written, const Shape& rival, size_t depth);
    bool strings_may_satisfy(const Limits& written, const Limits& rival);
    bool arrays_may_satisfy(const Shape& written, const Shape& rival, size_t depth);
    bool objects_may_satisfy(const Shape& written, const Shape& rival, size_t depth);

    Resolver resolver_;  ///< Separate, so that proofs do not use up the grammar's budget.
};

}  // namespace reprise::json_schema
