#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <memory>
#include <ranges>
#include <regex>
#include <tuple>

#include "base/error.h"
#include "cli/flags/flag_groups.h"
#include "cli/flags/flag_values.h"

namespace reprise::cli {
namespace {

using Value = std::string_view;
using model::RopeOptions;
using model::TensorSplit;

template <class Enum, size_t N>
Enum parse_enum(Value value, const std::array<std::string, N>& names) {
    return static_cast<Enum>(std::ranges::find(names, parse_name(value, names)) - names.begin());
}

template <class T>
std::optional<T> as_number(Value text) {
    T number{};
    const char* last = std::to_address(text.end());
    const auto [end, error] = std::from_chars(std::to_address(text.begin()), last, number);
    return error == std::errc() && end == last && std::isfinite(number) ? std::optional(number)
                                                                        : std::nullopt;
}

/// Reads TYPE:VALUE.
std::optional<model::Overrides::mapped_type> as_typed(Value typed) {
    const Value text = typed.substr(typed.find(':') + 1);
    if (typed.starts_with("int:")) return as_number<int64_t>(text);
    if (typed.starts_with("float:")) return as_number<double>(text);
    if (typed == "bool:true" || typed == "bool:false") return text == "true";
    if (typed.starts_with("str:") && text.size() <= model::kMaxOverrideBytes) return std::string(text);
    return std::nullopt;
}

void add_overrides(Options& to, Value list) {
    for (const std::string& entry : parse_list(list)) {
        const size_t equals = entry.find('=');
        const bool has_key = equals > 0 && equals <= model::kMaxOverrideBytes;
        const auto value = has_key ? as_typed(Value(entry).substr(equals + 1)) : std::nullopt;
        if (!value) {
            throw Error(ErrorKind::invalid,
                        fmt::format("must be KEY=TYPE:VALUE, with the type int, float, bool or str, and at "
                                    "most {} bytes of key or text, not {:?}",
                                    model::kMaxOverrideBytes, entry));
        }
        to.loading.overrides[entry.substr(0, equals)] = *value;
    }
}

void set_load_mode(Options& to, Value value) {
    parse_name(value, std::to_array<std::string>({"auto", "none", "mmap", "mlock", "mmap+mlock", "dio"}));
    to.loading.maps = value == "auto" || value.starts_with("mmap");
    to.loading.locks = value.ends_with("mlock");
    to.loading.reads_directly = value == "dio";
}

constexpr auto kLoadingFlags = std::to_array<Flag>({
    {"--override-kv", "LIST",
     "Replace GGUF metadata: KEY=TYPE:VALUE with int, float, bool or str; repeatable", add_overrides},
    {"--check-tensors", "", "Refuse weights that are not finite",
     [](Options& to, Value value) { to.loading.checks_tensors = parse_switch(value); }},
    {"--mlock", "", "Keep the weights in RAM",
     [](Options& to, Value value) { to.loading.locks = parse_switch(value); }},
    {"--mmap", "", "Map the model's file into memory (the default)",
     [](Options& to, Value value) { to.loading.maps = parse_switch(value); }},
    {"--no-mmap", "", "Hold the weights in memory of the process's own instead",
     [](Options& to, Value value) { to.loading.maps = !parse_switch(value); }},
    {"-dio, --direct-io", "", "Have the llama.cpp engine read it past the page cache",
     [](Options& to, Value value) { to.loading.reads_directly = parse_switch(value); }, std::nullopt,
     "LLAMA_ARG_DIO"},
    {"-ndio, --no-direct-io", "", "Use the page cache (the default)",
     [](Options& to, Value value) { to.loading.reads_directly = !parse_switch(value); }, std::nullopt,
     "LLAMA_ARG_NO_DIO"},
    {"-lm, --load-mode", "MODE", "Those three at once: auto, none, mmap, mlock, mmap+mlock or dio",
     set_load_mode},
    {"--repack", "", "Let the llama.cpp engine repack weights for its CPU kernels",
     [](Options& to, Value value) { to.loading.repacks = parse_switch(value); }},
    {"-nr, --no-repack", "", "Have it use them as the file has them (the default)",
     [](Options& to, Value value) { to.loading.repacks = !parse_switch(value); }},
});

constexpr float kLargest = 1e12F;

/// Zero leaves it to the model.
template <auto Member>
void set_positive(Options& to, Value value) {
    const float number = parse_number(value, 0, kLargest);
    to.runtime.engine.rope.*Member = number > 0 ? std::optional(number) : std::nullopt;
}

/// Less than zero leaves it to the model.
template <auto Member>
void set_factor(Options& to, Value value) {
    const float number = parse_number(value, -1, kLargest);
    to.runtime.engine.rope.*Member = number >= 0 ? std::optional(number) : std::nullopt;
}

constexpr auto kRopeFlags = std::to_array<Flag>({
    {"--rope-scaling", "NAME", "none, linear or yarn (default: the model's own, as for all of these)",
     [](Options& to, Value value) {
         to.runtime.engine.rope.scaling =
             parse_enum<RopeOptions::Scaling>(value, std::to_array<std::string>({"none", "linear", "yarn"}));
     },
     std::nullopt, "LLAMA_ARG_ROPE_SCALING_TYPE"},
    {"--rope-scale", "X", "Stretch positions to reach X times as far",
     [](Options& to, Value value) {
         to.runtime.engine.rope.frequency_scale = 1 / parse_number(value, 1 / kLargest, kLargest);
     }},
    {"--rope-freq-scale", "X", "The same, as its inverse", set_positive<&RopeOptions::frequency_scale>},
    {"--rope-freq-base", "X", "RoPE's base frequency", set_positive<&RopeOptions::frequency_base>},
    {"--yarn-orig-ctx", "N", "The context that YaRN stretches",
     [](Options& to, Value value) {
         const auto tokens = static_cast<uint32_t>(parse_count(value, 0));
         to.runtime.engine.rope.yarn_original_context = tokens > 0 ? std::optional(tokens) : std::nullopt;
     }},
    {"--yarn-ext-factor", "X", "YaRN's share of extrapolation", set_factor<&RopeOptions::yarn_extrapolation>},
    {"--yarn-attn-factor", "X", "YaRN's scale for attention", set_factor<&RopeOptions::yarn_attention>},
    {"--yarn-beta-fast", "X", "The turns above which YaRN leaves a dimension alone",
     set_factor<&RopeOptions::yarn_beta_fast>},
    {"--yarn-beta-slow", "X", "The turns below which it stretches one fully",
     set_factor<&RopeOptions::yarn_beta_slow>},
});

/// llama.cpp would throw at a bad one in the middle of loading.
bool is_pattern(const std::string& text) try {
    std::ignore = std::regex(text);
    return true;
} catch (const std::regex_error&) {
    return false;
}

void add_exceptions(Options& to, Value list) {
    for (const std::string& entry : parse_list(list)) {
        const size_t equals = entry.rfind('=');
        if (equals == std::string::npos || !is_pattern(entry.substr(0, equals))) {
            throw Error(
                ErrorKind::invalid,
                fmt::format("must be a regular expression and a buffer, as in exps=CPU, not {:?}", entry));
        }
        to.loading.spread.exceptions.push_back({entry.substr(0, equals), entry.substr(equals + 1)});
    }
}

void keep_experts_on_cpu(Options& to, const std::string& layers) {
    to.loading.spread.exceptions.push_back(TensorSplit::Exception::cpu_experts(layers));
}

void keep_first_experts_on_cpu(Options& to, Value value) {
    constexpr int32_t kMaxLayers = 1024;
    for (const int32_t layer : std::views::iota(0, parse_integer(value, 0, kMaxLayers)))
        keep_experts_on_cpu(to, std::to_string(layer));
}

/// A value for each GPU, with commas or slashes between them.
std::vector<std::string> parse_gpu_list(Value value) {
    std::string list(value);
    std::ranges::replace(list, '/', ',');
    return parse_list(list);
}

void set_shares(Options& to, Value value) {
    to.loading.spread.shares.clear();
    for (const std::string& share : parse_gpu_list(value))
        to.loading.spread.shares.push_back(parse_number(share, 0, kLargest));
}

void set_margins(Options& to, Value value) {
    to.fit.margins_mib.clear();
    for (const std::string& margin : parse_gpu_list(value))
        to.fit.margins_mib.push_back(parse_count(margin, 0));
}

constexpr auto kGpuFlags = std::to_array<Flag>({
    {"--list-devices", "", "Print the GPUs and exit",
     [](Options& to, Value value) { to.lists_devices = parse_switch(value); }, Command::serve},
    {"-fit, --fit", "[on|off]", "Fit the context, the layers and the experts to free memory (default: on)",
     [](Options& to, Value value) { to.fit.is_on = parse_switch(value); }},
    {"-fitt, --fit-target", "LIST", "The MiB that it leaves free on each GPU, or on all (default: 1024)",
     set_margins},
    {"-fitc, --fit-ctx", "N", "The shortest context that it chooses before it moves weights (default: 4096)",
     [](Options& to, Value value) { to.fit.min_context = parse_count(value, 0); }},
    {"-sm, --split-mode", "MODE", "How GPUs share the model: none, layer, row or tensor (default: layer)",
     [](Options& to, Value value) {
         to.loading.spread.split = parse_enum<TensorSplit::Split>(
             value, std::to_array<std::string>({"none", "layer", "row", "tensor"}));
     }},
    {"-ts, --tensor-split", "LIST", "Each GPU's share, as in 3,1 (default: by free memory)", set_shares},
    {"-mg, --main-gpu", "N", "The GPU for a model that is not split (default: 0)",
     [](Options& to, Value value) { to.loading.spread.main_gpu = parse_integer(value, 0); }},
    {"-ot, --override-tensor", "LIST", "Where tensors go, as PATTERN=BUFFER, such as exps=CPU; repeatable",
     add_exceptions},
    {"-cmoe, --cpu-moe", "", "Keep all experts on the CPU",
     [](Options& to, Value value) {
         if (parse_switch(value)) keep_experts_on_cpu(to, R"(\d+)");
     }},
    {"-ncmoe, --n-cpu-moe", "N", "Keep those of the first N layers there", keep_first_experts_on_cpu},
    {"-kvo, --kv-offload", "", "Keep a GPU layer's KV cache on the GPU (the default)",
     [](Options& to, Value value) { to.runtime.engine.offloads_kv = parse_switch(value); }},
    {"-nkvo, --no-kv-offload", "", "Keep it in RAM",
     [](Options& to, Value value) { to.runtime.engine.offloads_kv = !parse_switch(value); }},
    {"--op-offload", "", "Let the GPU compute large batches on weights in RAM (the default)",
     [](Options& to, Value value) { to.runtime.engine.offloads_operations = parse_switch(value); }},
    {"--no-op-offload", "", "Leave those to the CPU",
     [](Options& to, Value value) { to.runtime.engine.offloads_operations = !parse_switch(value); }},
    {"--no-host", "", "Keep weights that stay in RAM out of the GPU's pinned buffers",
     [](Options& to, Value value) { to.loading.spread.uses_host_buffers = !parse_switch(value); }},
});

}  // namespace

std::span<const Flag> loading_flags() {
    return kLoadingFlags;
}

std::span<const Flag> rope_flags() {
    return kRopeFlags;
}

std::span<const Flag> gpu_flags() {
    return kGpuFlags;
}

}  // namespace reprise::cli
