#include "server/fields/adapter_fields.h"

#include <nlohmann/json.hpp>

#include "model/adapters/adapters.h"

namespace reprise::api {

scheduler::Scales read_scales(const Field& list) {
    scheduler::Scales scales;
    if (!list) return scales;
    for (const Field& entry : list.elements()) {
        const Field scale = entry["scale"];
        scales[static_cast<size_t>(entry["id"].integer(0))] =
            scale ? scale.number(-engine::kLargestScale, engine::kLargestScale) : 0;
    }
    return scales;
}

Json scales_json(const scheduler::Scales& scales) {
    Json list = Json::array();
    for (const auto& [id, scale] : scales) list.push_back({{"id", id}, {"scale", scale}});
    return list;
}

}  // namespace reprise::api
