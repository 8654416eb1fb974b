#include "scheduler/adapter_scales.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

namespace reprise::scheduler {
namespace {

float scale_in(const LoraScales& scales, size_t id) {
    const auto found = scales.find(id);
    return found == scales.end() ? 0 : found->second;
}

}  // namespace

AdapterScales::AdapterScales(std::span<const model::Adapter> adapters, bool are_applied)
    : adapters_(std::from_range, adapters) {
    if (are_applied) return;
    for (model::Adapter& adapter : adapters_) adapter.scale = 0;
}

std::vector<model::Adapter> AdapterScales::list(const std::string& tenant) const {
    std::vector<model::Adapter> adapters = adapters_;
    const std::scoped_lock lock(mutex_);
    if (const auto found = tenant_scales_.find(tenant); found != tenant_scales_.end()) {
        for (size_t id = 0; id < adapters.size(); ++id) adapters[id].scale = scale_in(found->second, id);
    }
    return adapters;
}

void AdapterScales::set(const std::string& tenant, const LoraScales& scales) {
    check_ids(scales);
    const std::scoped_lock lock(mutex_);
    tenant_scales_[tenant] = scales;
}

std::map<std::string, LoraScales> AdapterScales::chosen() const {
    const std::scoped_lock lock(mutex_);
    return tenant_scales_;
}

AdapterSet AdapterScales::resolve(const std::string& tenant, const LoraScales& scales) const {
    check_ids(scales);
    const std::vector<model::Adapter> adapters = list(tenant);
    std::map<Key, float> sums;  // One file may be loaded twice.
    for (size_t id = 0; id < adapters.size(); ++id)
        sums[adapters[id].digest] += scales.empty() ? adapters[id].scale : scale_in(scales, id);
    AdapterSet set;
    for (const auto& [digest, scale] : sums) {
        if (scale != 0) set.push_back({digest, scale});
    }
    return set;
}

std::optional<LoraScales> AdapterScales::scales_of(const AdapterSet& set) const {
    LoraScales scales;
    if (!adapters_.empty()) scales[0] = 0;  // An empty map would mean the tenant's current scales.
    for (const auto& [digest, scale] : set) {
        const auto found = std::ranges::find(adapters_, digest, &model::Adapter::digest);
        if (found == adapters_.end()) return std::nullopt;
        scales[static_cast<size_t>(found - adapters_.begin())] = scale;
    }
    return scales;
}

void AdapterScales::check_ids(const LoraScales& scales) const {
    if (scales.empty() || scales.rbegin()->first < adapters_.size()) return;
    throw Error(
        ErrorKind::invalid,
        fmt::format("there is no LoRA adapter {}, which `lora` names: {}", scales.rbegin()->first,
                    adapters_.empty() ? "start the server with --lora FILE"
                                      : fmt::format("ids go from 0 to {}, as GET /lora-adapters lists them",
                                                    adapters_.size() - 1)));
}

}  // namespace reprise::scheduler
