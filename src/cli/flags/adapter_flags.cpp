#include <fmt/format.h>

#include <array>

#include "base/error.h"
#include "cli/flags/flag_groups.h"
#include "cli/flags/flag_values.h"

namespace reprise::cli {
namespace {

using Value = std::string_view;
using model::AdapterOptions;

template <auto List>
void add_files(Options& to, Value value) {
    for (const std::string& path : parse_list(value))
        (to.runtime.engine.adapters.*List).push_back({.path = path});
}

template <auto List>
void add_scaled_files(Options& to, Value value) {
    for (const std::string& item : parse_list(value)) {
        const size_t colon = item.rfind(':');
        if (colon == 0 || colon == std::string::npos)
            throw Error(ErrorKind::invalid,
                        fmt::format("must be FILE:SCALE, as in tone.gguf:0.5, not {:?}", item));
        (to.runtime.engine.adapters.*List)
            .push_back({.path = item.substr(0, colon),
                        .scale = parse_number(item.substr(colon + 1), -model::kMaxAdapterScale,
                                              model::kMaxAdapterScale)});
    }
}

void set_layer_range(Options& to, Value value) {
    const size_t space = value.find(' ');
    if (space == Value::npos) throw Error(ErrorKind::invalid, "must be two layers, as in 10 20");
    // As on `llama-server`, -1 is no bound either.
    const size_t first = parse_limit(value.substr(0, space)).value_or(0);
    const size_t last = parse_limit(value.substr(space + 1)).value_or(0);
    if (last != 0 && last < first) throw Error(ErrorKind::invalid, "must give the lower layer first");
    to.runtime.engine.adapters.first_layer = first;
    to.runtime.engine.adapters.last_layer = last;
}

constexpr auto kAdapterFlags = std::to_array<Flag>({
    {"--lora", "FILES", "LoRA adapters in GGUF, with commas between them; repeatable",
     add_files<&AdapterOptions::loras>},
    {"--lora-scaled", "FILES", "The same, each as FILE:SCALE", add_scaled_files<&AdapterOptions::loras>},
    {"--lora-init-without-apply", "", "Start them at scale 0, for requests or POST /lora-adapters to apply",
     [](Options& to, Value value) { to.runtime.scheduler.applies_adapters = !parse_switch(value); },
     Command::serve},
    {"--control-vector", "FILES", "Control vectors in GGUF, with commas between them; repeatable",
     add_files<&AdapterOptions::control_vectors>},
    {"--control-vector-scaled", "FILES", "The same, each as FILE:SCALE",
     add_scaled_files<&AdapterOptions::control_vectors>},
    {"--control-vector-layer-range", "FIRST LAST", "The layers that they steer, both included (default: all)",
     set_layer_range},
});

}  // namespace

std::span<const Flag> adapter_flags() {
    return kAdapterFlags;
}

}  // namespace reprise::cli
