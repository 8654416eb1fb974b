#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/options.h"

/// Readers of the values of flags. Each throws an Error that reads on from the flag's name: "must be ...".
namespace reprise::cli {

/// Any text that is not empty.
std::string parse_text(std::string_view value);

/// One of `names`.
std::string parse_name(std::string_view value, std::span<const std::string> names);

/// 1, true, on or enabled, or their opposites.
bool parse_switch(std::string_view value);

/// Nothing for auto.
std::optional<bool> parse_switch_or_auto(std::string_view value);

/// Names with commas between them.
std::vector<std::string> parse_list(std::string_view value);

float parse_number(std::string_view value, float min, float max);

int32_t parse_integer(std::string_view value, int32_t min, int32_t max = std::numeric_limits<int32_t>::max());

size_t parse_count(std::string_view value, int32_t min);

/// Nothing for -1 or 0, which leave the choice to us.
std::optional<size_t> parse_count_or_auto(std::string_view value, int32_t max);

/// Nothing for -1, which is no limit.
std::optional<size_t> parse_limit(std::string_view value);

/// Nothing for -1, which is a random seed.
std::optional<uint32_t> parse_seed(std::string_view value);

/// Nothing for auto, and less than zero for all.
std::optional<int32_t> parse_gpu_layers(std::string_view value);

engine::Kernels parse_kernels(std::string_view value);

engine::KvType parse_kv_type(std::string_view value);

}  // namespace reprise::cli
