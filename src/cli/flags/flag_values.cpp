#include "cli/flags/flag_values.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <memory>
#include <ranges>
#include <type_traits>

#include "base/error.h"
#include "server/fields/sampling_fields.h"

namespace reprise::cli {
namespace {

[[noreturn]] void refuse(std::string_view value, std::string_view wanted) {
    throw Error(ErrorKind::invalid, fmt::format("must be {}, not {:?}", wanted, value));
}

template <class T>
T parse_within(std::string_view value, T min, T max) {
    T number{};
    const char* last = std::to_address(value.end());
    const auto [end, error] = std::from_chars(std::to_address(value.begin()), last, number);
    if (error == std::errc() && end == last && number >= min && number <= max) return number;
    refuse(value,
           fmt::format("{} from {} to {}", std::is_integral_v<T> ? "an integer" : "a number", min, max));
}

std::optional<bool> as_switch(std::string_view value) {
    if (value == "1" || value == "true" || value == "on" || value == "enabled") return true;
    if (value == "0" || value == "false" || value == "off" || value == "disabled") return false;
    return std::nullopt;
}

/// `llama-server` takes either spelling.
bool is_auto(std::string_view value) {
    return value == "auto" || value == "-1";
}

}  // namespace

std::string parse_text(std::string_view value) {
    if (value.empty()) throw Error(ErrorKind::invalid, "must not be empty");
    return std::string(value);
}

std::string parse_name(std::string_view value, std::span<const std::string> names) {
    if (std::ranges::contains(names, value)) return std::string(value);
    std::string list;
    for (const std::string& name : names) list += (list.empty() ? "" : ", ") + name;
    refuse(value, "one of " + list);
}

bool parse_switch(std::string_view value) {
    if (const std::optional<bool> is_on = as_switch(value)) return *is_on;
    refuse(value, "true or false");
}

std::optional<bool> parse_switch_or_auto(std::string_view value) {
    if (!is_auto(value) && !as_switch(value)) refuse(value, "on, off or auto");
    return as_switch(value);
}

std::vector<std::string> parse_list(std::string_view value) {
    auto names = value | std::views::split(',') | std::ranges::to<std::vector<std::string>>();
    if (names.empty() || std::ranges::contains(names, ""))
        refuse(value, "a list with commas between its items");
    return names;
}

float parse_number(std::string_view value, float min, float max) {
    return parse_within(value, min, max);
}

int32_t parse_integer(std::string_view value, int32_t min, int32_t max) {
    return parse_within(value, min, max);
}

size_t parse_count(std::string_view value, int32_t min) {
    return static_cast<size_t>(parse_integer(value, min));
}

std::optional<size_t> parse_count_or_auto(std::string_view value, int32_t max) {
    const int32_t count = parse_integer(value, -1, max);
    return count > 0 ? std::optional<size_t>(count) : std::nullopt;
}

std::optional<size_t> parse_limit(std::string_view value) {
    const int32_t limit = parse_integer(value, -1);
    return limit >= 0 ? std::optional<size_t>(limit) : std::nullopt;
}

std::optional<uint32_t> parse_seed(std::string_view value) {
    const auto seed = static_cast<uint32_t>(parse_within<int64_t>(value, -1, server::kRandomSeed));
    return seed == server::kRandomSeed ? std::nullopt : std::optional(seed);
}

std::optional<int32_t> parse_gpu_layers(std::string_view value) try {
    if (is_auto(value)) return std::nullopt;
    return value == "all" ? -1 : parse_integer(value, -2);  // -2 is `llama-server`'s number for all.
} catch (const Error&) {
    refuse(value, "a number of layers, all or auto");
}

engine::Kernels parse_kernels(std::string_view value) {
    if (value == "exact") return engine::Kernels::exact;
    if (value == "library") return engine::Kernels::llama;
    refuse(value, "exact or library");
}

engine::KvType parse_kv_type(std::string_view value) {
    const std::vector<std::string> names(engine::kKvTypeNames.begin(), engine::kKvTypeNames.end());
    return static_cast<engine::KvType>(std::ranges::find(names, parse_name(value, names)) - names.begin());
}

}  // namespace reprise::cli
