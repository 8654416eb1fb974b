#include "cli/commands/request_fields.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

namespace reprise::cli {
namespace {

using server::Json;

/// The flags that are not named as the fields that they set.
constexpr auto kRenamed = std::to_array<std::pair<const char*, const char*>>({
    {"--temp", "temperature"},
    {"--dynatemp-exp", "dynatemp_exponent"},
    {"--typical", "typical_p"},
    {"--top-nsigma", "top_n_sigma"},
    {"--mirostat-ent", "mirostat_tau"},
    {"--mirostat-lr", "mirostat_eta"},
    {"--dry-sequence-breaker", "dry_sequence_breakers"},
    {"--sampling-seq", "samplers"},
    {"--grammar-file", "grammar"},
    {"--json-schema-file", "json_schema"},
    {"--reasoning-budget", "reasoning_budget_tokens"},
});

std::string field_of(const std::string& flag) {
    for (const auto& [name, field] : kRenamed) {
        if (flag == name) return field;
    }
    std::string field = flag.substr(2);
    std::ranges::replace(field, '-', '_');
    return field;
}

template <class T>
Json or_minus_one(const std::optional<T>& number) {
    return number ? Json(*number) : Json(-1);
}

Json all_fields(const Options& options) {
    const sampling::SamplingParams& sampling = options.defaults.sampling;
    Json fields = {{"n_predict", or_minus_one(options.defaults.max_tokens)},
                   {"seed", or_minus_one(sampling.seed)},
                   {"ignore_eos", sampling.ignore_eos},
                   {"dry_sequence_breakers", sampling.dry_sequence_breakers},
                   {"reasoning_format", options.defaults.extracts_reasoning ? "auto" : "none"}};
    for (const auto& spec : sampling::kFloatParams) fields[spec.name] = sampling.*spec.member;
    for (const auto& spec : sampling::kIntegerParams) fields[spec.name] = sampling.*spec.member;
    for (const sampling::SamplerType stage : sampling.stages)
        fields["samplers"].push_back(sampling::name(stage));
    for (const auto [token, amount] : sampling.biases)
        fields["logit_bias"].push_back(
            Json::array({token, amount < 0 && std::isinf(amount) ? Json(false) : Json(amount)}));
    if (options.schema.empty()) {
        fields["grammar"] = sampling.grammar.text;
    } else {
        fields["json_schema"] = Json::parse(options.schema);
    }
    return fields;
}

}  // namespace

Json request_fields(const Options& options) {
    const Json all = all_fields(options);
    Json fields = Json::object();
    for (const std::string& flag : options.given) {
        if (const std::string field = field_of(flag); all.contains(field)) fields[field] = all[field];
    }
    for (const auto& [name, value] : options.defaults.template_variables)
        fields["chat_template_kwargs"][name] = Json::parse(value);
    return fields;
}

}  // namespace reprise::cli
