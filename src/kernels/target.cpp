#include "kernels/target.h"

#include <format>

#include "core/error.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/target.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace reprise::kernels::HWY_NAMESPACE {

Target describe() {
    return {.name = hwy::TargetName(HWY_TARGET), .has_fma = HWY_NATIVE_FMA != 0};
}

}  // namespace reprise::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reprise::kernels {
namespace {

// Read once, since selecting a target hides the others from Highway.
const std::vector<int64_t>& machine_targets() {
    static const std::vector<int64_t> targets = hwy::SupportedAndGeneratedTargets();
    return targets;
}

}  // namespace

HWY_EXPORT(describe);

Target current_target() {
    return HWY_DYNAMIC_DISPATCH(describe)();
}

std::vector<std::string> available_targets() {
    std::vector<std::string> names;
    for (const int64_t target : machine_targets()) names.emplace_back(hwy::TargetName(target));
    return names;
}

void select_target(std::string_view name) {
    for (const int64_t target : machine_targets()) {
        if (name != hwy::TargetName(target)) continue;
        hwy::SetSupportedTargetsForTest(target);
        return;
    }
    throw Error(Fault::unsupported, std::format("this machine does not run the instruction set {}", name));
}

}  // namespace reprise::kernels
#endif
