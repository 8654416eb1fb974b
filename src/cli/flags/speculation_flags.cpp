#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/log.h"
#include "cli/flags/flag_groups.h"
#include "cli/flags/flag_values.h"

namespace reprise::cli {
namespace {

using Value = std::string_view;
using scheduler::DraftModelOptions;
using scheduler::NgramOptions;
using scheduler::SpeculativeOptions;

/// These kinds draft from the hidden states of a model's inner layers, which llama.cpp's public API does not
/// expose.
constexpr auto kUnsupportedKinds = std::to_array<Value>({"draft-eagle3", "draft-dflash", "draft-dspark"});

size_t parse_length(Value value, int32_t min_tokens) {
    return static_cast<size_t>(parse_integer(value, min_tokens, SpeculativeOptions::kLongest));
}

void add_types(Options& to, Value value) {
    for (const std::string& name : parse_list(value)) {
        if (name == DraftModelOptions::kMtpName) {
            to.runtime.drafts_with_mtp = true;
        } else if (name != "none" && !std::ranges::contains(kUnsupportedKinds, name) &&
                   !to.defaults.speculation.turn_on(name)) {
            throw Error(ErrorKind::invalid,
                        fmt::format("must be {}, not {:?}", scheduler::kSpeculationNames, name));
        }
        to.speculation_types.insert(name);
        to.speculates_by_default = false;
    }
}

/// The n-gram proposers, by their index in SpeculativeOptions.
enum class Kind : uint8_t { simple, map_k, map_k4v, mod };

template <Kind Which, auto Member>
void set_lookup(Options& to, Value value) {
    to.defaults.speculation.ngram_variants.at(std::to_underlying(Which)).*Member =
        std::max<size_t>(parse_length(value, Member == &NgramOptions::min_tokens ? 0 : 1), 1);
}

template <auto Member>
void set_every_lookup(Options& to, Value value) {
    for (NgramOptions& lookup : to.defaults.speculation.ngram_variants)
        lookup.*Member = parse_length(value, 1);
}

constexpr auto kSpeculationFlags = std::to_array<Flag>({
    {"--spec-type", "LIST",
     "Speculative decoding: ngram-simple and others, draft-simple, draft-mtp or none (default: by -md, or "
     "else ngram-auto on the exact engine)",
     add_types},
    {"--spec-default", "", "Speculate with ngram-mod",
     [](Options& to, Value value) {
         if (parse_switch(value)) add_types(to, "ngram-mod");
     }},
    {"-md, --model-draft, --spec-draft-model", "PATH",
     "The draft model: a smaller one with the same vocabulary, or an MTP head",
     [](Options& to, Value value) { to.draft.model = {app::ModelChoice::Kind::path, parse_text(value)}; }},
    {"-hfd, -hfrd, --hf-repo-draft, --spec-draft-hf", "REPO", "The same, from Hugging Face",
     [](Options& to, Value value) {
         to.draft.model = {app::ModelChoice::Kind::repository, parse_text(value)};
     },
     kEveryCommand, "LLAMA_ARG_SPEC_DRAFT_HF_REPO"},
    {"--draft, --draft-n, --draft-max, --spec-draft-n-max", "N", "The most draft tokens (default: 3)",
     [](Options& to, Value value) { to.defaults.speculation.draft.max_tokens = parse_length(value, 0); }},
    {"--draft-min, --draft-n-min, --spec-draft-n-min", "N", "Drop drafts of fewer tokens (default: 0)",
     [](Options& to, Value value) { to.defaults.speculation.draft.min_tokens = parse_length(value, 0); }},
    {"--draft-p-min, --spec-draft-p-min", "P", "End a draft at a token of lower probability (default: 0)",
     [](Options& to, Value value) {
         to.defaults.speculation.draft.min_probability = parse_number(value, 0, 1);
     }},
    {"--draft-p-split, --spec-draft-p-split", "P", "No effect: a draft never branches",
     [](Options& /*to*/, Value value) { parse_number(value, 0, 1); }},
    {"-cd, --ctx-size-draft, --spec-draft-ctx-size", "N", "No effect: the draft has the model's context",
     [](Options& /*to*/, Value value) { parse_count(value, 0); }},
    {"-td, --threads-draft, --spec-draft-threads", "N", "The draft's threads (default: as -t)",
     [](Options& to, Value value) {
         to.runtime.draft.threads = parse_count_or_auto(value, 1024).value_or(0);
     }},
    {"-ctkd, --cache-type-k-draft, --spec-draft-type-k", "TYPE", "Its KV cache type for keys (default: f16)",
     [](Options& to, Value value) { to.runtime.draft.key_type = parse_kv_type(value); }, kEveryCommand,
     "LLAMA_ARG_SPEC_DRAFT_CACHE_TYPE_K"},
    {"-ctvd, --cache-type-v-draft, --spec-draft-type-v", "TYPE",
     "Its KV cache type for values (default: f16)",
     [](Options& to, Value value) { to.runtime.draft.value_type = parse_kv_type(value); }, kEveryCommand,
     "LLAMA_ARG_SPEC_DRAFT_CACHE_TYPE_V"},
    {"-ngld, --gpu-layers-draft, --n-gpu-layers-draft, --spec-draft-ngl", "N",
     "Its layers on the GPU (default: auto)",
     [](Options& to, Value value) { to.draft.placement.gpu_layers = parse_gpu_layers(value); }, kEveryCommand,
     "LLAMA_ARG_N_GPU_LAYERS_DRAFT"},
    {"-devd, --device-draft, --spec-draft-device", "LIST", "Its GPUs, or none (default: as -dev)",
     [](Options& to, Value value) { to.draft.placement.devices = parse_list(value); }},

    {"--spec-ngram-size-n", "N", "The length of the n-gram to match, for every ngram kind",
     set_every_lookup<&NgramOptions::ngram_size>},
    {"--spec-ngram-size-m", "N", "The most draft tokens", set_every_lookup<&NgramOptions::max_tokens>},
    {"--spec-ngram-min-hits", "N", "How often the n-gram must have occurred",
     set_every_lookup<&NgramOptions::min_hits>},
    {"--spec-ngram-simple-size-n", "N", "For ngram-simple alone (default: 12)",
     set_lookup<Kind::simple, &NgramOptions::ngram_size>},
    {"--spec-ngram-simple-size-m", "N", "(default: 48)", set_lookup<Kind::simple, &NgramOptions::max_tokens>},
    {"--spec-ngram-simple-min-hits", "N", "(default: 1)", set_lookup<Kind::simple, &NgramOptions::min_hits>},
    {"--spec-ngram-map-k-size-n", "N", "For ngram-map-k alone (default: 12)",
     set_lookup<Kind::map_k, &NgramOptions::ngram_size>},
    {"--spec-ngram-map-k-size-m", "N", "(default: 48)", set_lookup<Kind::map_k, &NgramOptions::max_tokens>},
    {"--spec-ngram-map-k-min-hits", "N", "(default: 1)", set_lookup<Kind::map_k, &NgramOptions::min_hits>},
    {"--spec-ngram-map-k4v-size-n", "N", "For ngram-map-k4v alone (default: 12)",
     set_lookup<Kind::map_k4v, &NgramOptions::ngram_size>},
    {"--spec-ngram-map-k4v-size-m", "N", "(default: 48)",
     set_lookup<Kind::map_k4v, &NgramOptions::max_tokens>},
    {"--spec-ngram-map-k4v-min-hits", "N", "(default: 1)",
     set_lookup<Kind::map_k4v, &NgramOptions::min_hits>},
    {"--spec-ngram-mod-n-match", "N", "The length of the n-gram that ngram-mod matches (default: 24)",
     set_lookup<Kind::mod, &NgramOptions::ngram_size>},
    {"--spec-ngram-mod-n-min", "N", "The fewest draft tokens of ngram-mod (default: 1)",
     set_lookup<Kind::mod, &NgramOptions::min_tokens>},
    {"--spec-ngram-mod-n-max", "N", "The most draft tokens of ngram-mod (default: 64)",
     set_lookup<Kind::mod, &NgramOptions::max_tokens>},
});

/// Why a flag of the table has no effect. Empty if it has one.
std::string why_unused(Value flag, const Options& options) {
    if (flag == "--spec-draft-p-split") return "a draft never branches";
    if (flag == "--spec-draft-ctx-size") return "the draft has the model's context";
    if (flag.starts_with("--spec-draft-") && !uses_draft_model(options) && !options.runtime.drafts_with_mtp)
        return options.draft.model ? "--spec-type does not name draft-simple"
                                   : "no draft model is given with -md";
    if (!flag.starts_with("--spec-ngram-")) return {};
    const auto& ngram_variants = options.defaults.speculation.ngram_variants;
    for (const NgramOptions& lookup : ngram_variants) {
        if (flag.starts_with(fmt::format("--spec-{}-", lookup.name)))
            return lookup.is_on ? "" : fmt::format("--spec-type does not name {}", lookup.name);
    }
    const bool may_look_up = std::ranges::any_of(ngram_variants, &NgramOptions::is_on) ||
                             (options.speculates_by_default && !options.draft.model);
    return may_look_up ? "" : "--spec-type names no ngram kind";
}

}  // namespace

std::span<const Flag> speculation_flags() {
    return kSpeculationFlags;
}

bool uses_draft_model(const Options& options) {
    const auto is_named = [&](Value name) { return options.speculation_types.contains(name); };
    // With an unsupported kind, -md names a draft head for it, which cannot be loaded as a model.
    return options.draft.model &&
           (is_named(DraftModelOptions::kName) || is_named(DraftModelOptions::kMtpName) ||
            !(is_named("none") || std::ranges::any_of(kUnsupportedKinds, is_named)));
}

void warn_of_unused_speculation_flags(const Options& options) {
    for (const Value name : kUnsupportedKinds) {
        if (!options.speculation_types.contains(name)) continue;
        log::warning(
            "--spec-type {} has no effect, as libllama's installed headers do not give the hidden states "
            "that it needs: use a draft model or ngram-simple",
            name);
    }
    if (options.speculation_types.contains(DraftModelOptions::kName) && !options.draft.model)
        log::warning("--spec-type {} has no effect, as no draft model is given with -md",
                     DraftModelOptions::kName);
    for (const Flag& flag : kSpeculationFlags) {
        if (!options.given.contains(flag.long_name())) continue;
        const std::string reason = why_unused(flag.long_name(), options);
        if (!reason.empty()) log::warning("{} has no effect, as {}", flag.long_name(), reason);
    }
}

}  // namespace reprise::cli
