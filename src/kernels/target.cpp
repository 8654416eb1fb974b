#include "kernels/target.h"

#include <fmt/format.h>

#ifdef __x86_64__
#include <sys/syscall.h>
#include <unistd.h>
#elifdef __aarch64__
#include <sys/auxv.h>
#endif

#include <algorithm>

#include "base/error.h"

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

#ifdef __aarch64__
/// conda-forge builds Highway without its detection of Arm's features, so it would never use dot products.
[[maybe_unused]] const bool has_dot_products = [] {
    constexpr uint64_t kFeatures = HWCAP_AES | HWCAP_ASIMDHP | HWCAP_ASIMDDP;
    constexpr uint64_t kMoreFeatures = 3U << 13U;  // HWCAP2_I8MM and HWCAP2_BF16, which older headers lack.
    const bool has = (getauxval(AT_HWCAP) & kFeatures) == kFeatures &&
                     (getauxval(AT_HWCAP2) & kMoreFeatures) == kMoreFeatures;
    if (has) hwy::SetSupportedTargetsForTest(HWY_NEON_BF16 | HWY_NEON_WITHOUT_AES);
    return has;
}();
#endif

// Read once, since selecting a target hides the others from Highway.
const std::vector<int64_t>& machine_targets() {
    static const std::vector<int64_t> targets = hwy::SupportedAndGeneratedTargets();
    return targets;
}

constexpr std::string_view kAmx = "AMX";

bool has_amx() {
#ifdef __x86_64__
    // Linux lends the tile registers only to a process that has asked. Older headers lack these names.
    constexpr int kRequestPermission = 0x1023;
    constexpr int kTileData = 18;
    static const bool has = std::ranges::contains(machine_targets(), HWY_AVX3_DL) &&
                            __builtin_cpu_supports("amx-int8") &&
                            syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
    return has;
#else
    return false;
#endif
}

bool may_use_amx = true;

}  // namespace

HWY_EXPORT(describe);

Target current_target() {
    Target target = HWY_DYNAMIC_DISPATCH(describe)();
    if (uses_amx()) target.name = kAmx;
    return target;
}

bool uses_amx() {
    return may_use_amx && has_amx();
}

std::vector<std::string> available_targets() {
    std::vector<std::string> names;
    if (has_amx()) names.emplace_back(kAmx);
    for (const int64_t target : machine_targets()) names.emplace_back(hwy::TargetName(target));
    return names;
}

void select_target(std::string_view name) {
    const bool is_amx = name == kAmx && has_amx();
    for (const int64_t target : machine_targets()) {
        if (is_amx ? target != HWY_AVX3_DL : name != hwy::TargetName(target)) continue;
        may_use_amx = is_amx;
        hwy::SetSupportedTargetsForTest(target);
        return;
    }
    throw Error(ErrorKind::unsupported,
                fmt::format("this machine does not run the instruction set {}", name));
}

}  // namespace reprise::kernels
#endif
