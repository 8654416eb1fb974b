#include "server/fields/adapter_fields.h"

#include <nlohmann/json.hpp>

#include "model/adapters/adapters.h"

namespace reprise::server {

scheduler::LoraScales read_scales(const Field& list) {
    scheduler::LoraScales scales;
    if (!list) return scales;
    for (const Field& entry : list.elements()) {
        const Field scale = entry["scale"];
        scales[static_cast<size_t>(entry["id"].integer(0))] =
            scale ? scale.number(-model::kLargestScale, model::kLargestScale) : 0;
    }
    return scales;
}

Json scales_json(const scheduler::LoraScales& scales) {
    Json list = Json::array();
    for (const auto& [id, scale] : scales) list.push_back({{"id", id}, {"scale", scale}});
    return list;
}

}  // namespace reprise::server
