#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <limits>
#include <ranges>
#include <sstream>
#include <type_traits>

#include "base/error.h"
#include "base/log.h"
#include "chat/json_schema/schema.h"
#include "cli/flags/flag_groups.h"
#include "cli/flags/flag_values.h"
#include "sampling/gbnf.h"

namespace reprise::cli {
namespace {

using Value = std::string_view;
using sampling::SamplingParams;

/// Sets a number, within the range that a request has for it.
template <auto Member>
void set(Options& to, Value value) {
    auto& number = to.defaults.sampling.*Member;
    if constexpr (std::is_same_v<decltype(number), float&>) {
        const auto* spec =
            std::ranges::find(sampling::kFloatParams, Member, &sampling::ParamSpec<float>::member);
        number = parse_number(value, spec->min, spec->max);
    } else {
        const auto* spec =
            std::ranges::find(sampling::kIntegerParams, Member, &sampling::ParamSpec<int32_t>::member);
        number = parse_integer(value, spec->min, spec->max);
    }
}

sampling::SamplerType known_stage(std::optional<sampling::SamplerType> stage, Value spelling) {
    if (stage) return *stage;
    throw Error(
        ErrorKind::invalid,
        fmt::format("must list some of penalties (e), dry (d), top_n_sigma (s), top_k (k), typ_p (y), "
                    "top_p (p), min_p (m), xtc (x), temperature (t) and infill (i), not {:?}",
                    spelling));
}

void set_stages_by_name(Options& to, Value value) {
    std::vector<sampling::SamplerType>& stages = to.defaults.sampling.stages;
    stages.clear();
    for (const auto name : std::views::split(value, ';'))
        stages.push_back(known_stage(sampling::sampler_from_name(Value(name)), Value(name)));
}

void set_stages_by_letter(Options& to, Value value) {
    std::vector<sampling::SamplerType>& stages = to.defaults.sampling.stages;
    stages.clear();
    for (const char& letter : value)
        stages.push_back(known_stage(sampling::sampler_from_letter(letter), {&letter, 1}));
}

/// The first breaker that is given replaces the default ones.
void add_breaker(Options& to, Value value) {
    std::vector<std::string>& breakers = to.defaults.sampling.dry_sequence_breakers;
    if (value == "none" || !to.given.contains("--dry-sequence-breaker")) breakers.clear();
    const std::string breaker = value == R"(\n)" ? "\n" : parse_text(value);
    if (value != "none" && !std::ranges::contains(breakers, breaker)) breakers.push_back(breaker);
}

/// A later bias for a token overrides an earlier one.
void add_bias(Options& to, Value value) try {
    const size_t sign = std::min(value.find_first_of("+-"), value.size());
    const Token token = parse_integer(value.substr(0, sign), 0);
    const float size = parse_number(value.substr(std::min(sign + 1, value.size())), 0,
                                    std::numeric_limits<float>::infinity());
    std::vector<sampling::LogitBias>& biases = to.defaults.sampling.biases;
    std::erase_if(biases, [&](const sampling::LogitBias& bias) { return bias.token == token; });
    biases.push_back({.token = token, .amount = value[sign] == '-' ? -size : size});
} catch (const Error&) {
    throw Error(ErrorKind::invalid,
                fmt::format("must be a token id and a signed number, as in 15043+1, not {:?}", value));
}

void set_grammar(Options& to, Value value) {
    sampling::check_gbnf(value, [](Value /*spelling*/) { return true; });  // The model is not loaded yet.
    to.defaults.sampling.grammar = {.text = std::string(value)};
    to.schema.clear();
}

void set_schema(Options& to, Value value) {
    std::vector<RelaxedKeyword> relaxed;
    set_grammar(to, json_schema::to_grammar(value, &relaxed));
    for (const RelaxedKeyword& one : relaxed)
        log::warning("the schema's {:?} at {:?} is not enforced: an answer may break it", one.keyword,
                     one.at);
    to.defaults.sampling.grammar.relaxed = std::move(relaxed);
    to.defaults.sampling.grammar.is_plain_text = true;
    to.schema = value;
}

std::string read_text(Value path, std::string_view what) {
    std::ostringstream text;
    if (!(text << std::ifstream(parse_text(path)).rdbuf()))
        throw Error(ErrorKind::invalid, fmt::format("must be a file that holds {}, not {:?}", what, path));
    return std::move(text).str();
}

constexpr auto kSamplingFlags = std::to_array<Flag>({
    {"-n, --predict, --n-predict", "N", "The most tokens to generate (default: -1, no limit)",
     [](Options& to, Value value) { to.defaults.max_tokens = parse_limit(value); }},
    {"--temperature, --temp", "X", "Temperature; 0 takes the likeliest token (default: 0.8)",
     [](Options& to, Value value) { to.defaults.sampling.temperature = parse_number(value, 0, 1000); }},
    {"--top-k", "N", "Choose among the N likeliest tokens; 0 is off (default: 40)",
     [](Options& to, Value value) { to.defaults.sampling.top_k = parse_integer(value, -1); }},
    {"--top-p", "P", "Choose among the likeliest tokens that add up to P; 1 is off (default: 0.95)",
     [](Options& to, Value value) { to.defaults.sampling.top_p = parse_number(value, 0, 1); }},
    {"--min-p", "P", "Drop tokens less than P times as likely as the best; 0 is off (default: 0.05)",
     [](Options& to, Value value) { to.defaults.sampling.min_p = parse_number(value, 0, 1); }},
    {"-s, --seed", "N", "The seed for sampling (default: -1, a random one)",
     [](Options& to, Value value) { to.defaults.sampling.seed = parse_seed(value); }},
    {"--dynatemp-range", "X", "Move the temperature by up to X with the entropy; 0 is off (default: 0)",
     set<&SamplingParams::dynatemp_range>},
    {"--dynatemp-exp", "X", "The power of the entropy that moves it (default: 1)",
     set<&SamplingParams::dynatemp_exponent>},
    {"--typical-p, --typical", "P", "Locally typical sampling; 1 is off (default: 1)",
     set<&SamplingParams::typical_p>},
    {"--top-n-sigma, --top-nsigma", "X",
     "Drop logits over X deviations below the best; -1 is off (default: -1)",
     set<&SamplingParams::top_n_sigma>},
    {"--xtc-probability", "P", "How often XTC drops the likeliest tokens; 0 is off (default: 0)",
     set<&SamplingParams::xtc_probability>},
    {"--xtc-threshold", "P", "XTC drops all but the last of the tokens this likely (default: 0.1)",
     set<&SamplingParams::xtc_threshold>},
    {"--min-keep", "N", "The fewest tokens that top-p, min-p, typical and XTC leave (default: 0)",
     set<&SamplingParams::min_keep>},
    {"--repeat-last-n", "N", "Tokens that the penalties look back on; -1 is all (default: 64)",
     set<&SamplingParams::repeat_last_n>},
    {"--repeat-penalty", "X", "Scale down the logits of those tokens; 1 is off (default: 1)",
     set<&SamplingParams::repeat_penalty>},
    {"--presence-penalty", "X", "Subtract X from their logits (default: 0)",
     set<&SamplingParams::presence_penalty>},
    {"--frequency-penalty", "X", "Subtract X for each time that they occur (default: 0)",
     set<&SamplingParams::frequency_penalty>},
    {"--dry-multiplier", "X", "DRY's penalty for extending a repeat; 0 is off (default: 0)",
     set<&SamplingParams::dry_multiplier>},
    {"--dry-base", "X", "Its growth with each repeated token (default: 1.75)",
     set<&SamplingParams::dry_base>},
    {"--dry-allowed-length", "N", "The longest repeat that is not penalised (default: 2)",
     set<&SamplingParams::dry_allowed_length>},
    {"--dry-penalty-last-n", "N", "Tokens that DRY looks back on; -1 is all (default: -1)",
     set<&SamplingParams::dry_penalty_last_n>},
    {"--dry-sequence-breaker", "TEXT",
     R"(A text that ends a repeat, or none; repeatable (default: \n : " *))", add_breaker},
    {"--mirostat", "N", "Mirostat 1 or 2, in place of the other samplers; 0 is off (default: 0)",
     set<&SamplingParams::mirostat>},
    {"--mirostat-ent", "X", "Mirostat's target entropy, tau (default: 5)",
     set<&SamplingParams::mirostat_tau>},
    {"--mirostat-lr", "X", "Mirostat's learning rate, eta (default: 0.1)",
     set<&SamplingParams::mirostat_eta>},
    {"--samplers", "LIST", "The samplers to run, in order, with semicolons between them", set_stages_by_name},
    {"--sampler-seq, --sampling-seq", "LETTERS", "The same by their letters (default: edskypmxt)",
     set_stages_by_letter},
    {"-l, --logit-bias", "ID+X", "Add to a token's logit, as in 15043+1, 15043-1 or 15043-inf; repeatable",
     add_bias},
    {"--ignore-eos", "", "Do not choose a token that ends generation",
     [](Options& to, Value value) { to.defaults.sampling.ignore_eos = parse_switch(value); }},
    {"--grammar", "GBNF", "A grammar that the answer must match", set_grammar},
    {"--grammar-file", "PATH", "The same, from a file",
     [](Options& to, Value path) { set_grammar(to, read_text(path, "a grammar")); }},
    {"-j, --json-schema", "SCHEMA", "A JSON Schema that the answer must satisfy; {} is any object",
     set_schema},
    {"-jf, --json-schema-file", "PATH", "The same, from a file",
     [](Options& to, Value path) { set_schema(to, read_text(path, "a schema")); }},
});

}  // namespace

std::span<const Flag> sampling_flags() {
    return kSamplingFlags;
}

}  // namespace reprise::cli
