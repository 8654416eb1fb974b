#include "hub/convert/architecture.h"

#include <fmt/format.h>

#include <cmath>

namespace reprise::hub {

uint32_t size(const JsonField& field, uint32_t limit) {
    if (field.count() == 0 || field.count() > limit) field.fail_invalid(fmt::format("from 1 to {}", limit));
    return static_cast<uint32_t>(field.count());
}

uint32_t size_or(const JsonField& field, uint32_t absent, uint32_t limit) {
    return field.is_null() ? absent : size(field, limit);
}

double positive(const JsonField& field) {
    if (!std::isnormal(static_cast<float>(field.number())) || field.number() < 0)
        field.fail_invalid("above zero");
    return field.number();
}

float positive_or(const JsonField& field, float absent) {
    return field.is_null() ? absent : static_cast<float>(positive(field));
}

void require_plain_weights(const JsonField& config) {
    for (const char* key : {"quantization_config", "quantization"}) {
        if (!config[key].is_null()) config[key].fail_unsupported("weights that are not quantized", "set");
    }
}

}  // namespace reprise::hub
