#include "model/load_options.h"

#include <array>
#include <format>
#include <utility>

// Slot files store these identities, so they use std::format: fmt spells numbers and escapes differently.
namespace reprise::model {

TensorSplit::Exception TensorSplit::Exception::cpu_experts(const std::string& layers) {
    return {.pattern = std::format(R"(^blk\.({})\.ffn_\w+_(ch)?exps)", layers), .buffer = "CPU"};
}

std::string TensorSplit::identity() const {
    std::string text =
        std::format("split={} shares={} main={} host={}", std::to_underlying(split.value_or(Split::layer)),
                    shares, main_gpu.value_or(0), uses_host_buffers);
    for (const auto& [pattern, buffer] : exceptions) text += std::format(" {:?}={}", pattern, buffer);
    return text;
}

std::string to_text(const Overrides::mapped_type& value) {
    return std::visit([](const auto& one) { return std::format("{}", one); }, value);
}

std::string identity_of(const Overrides& overrides) {
    constexpr std::array kTypes{"int", "float", "bool", "str"};
    std::string text;
    for (const auto& [key, value] : overrides) {
        // These only change which tokens a text gets, and the cache is keyed by tokens.
        if (key.starts_with("tokenizer.")) continue;
        text += std::format(" --override-kv {:?}",
                            std::format("{}={}:{}", key, kTypes.at(value.index()), to_text(value)));
    }
    return text;
}

}  // namespace reprise::model
