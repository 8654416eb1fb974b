#include "server/fields/speculation_fields.h"

#include <algorithm>
#include <format>
#include <nlohmann/json.hpp>
#include <ranges>

namespace reprise::api {
namespace {

using scheduler::Speculation;

void read_length(const Field& field, int64_t least, size_t& length) {
    if (field) length = static_cast<size_t>(std::min<int64_t>(field.integer(least), Speculation::kLongest));
}

void read_types(const Field& field, Speculation& speculation) {
    speculation.turn_off();
    for (const auto part : std::views::split(field.string(), ',')) {
        const std::string_view name(part);
        if (name != "none" && !speculation.turn_on(name))
            field.refuse(std::format("must be {}", scheduler::kSpeculationNames));
    }
}

}  // namespace

Speculation read_speculation(const Field& body, Speculation speculation) {
    if (const Field field = body["speculative.type"]) read_types(field, speculation);
    read_length(body["speculative.n_max"], 0, speculation.draft.most);
    read_length(body["speculative.n_min"], 0, speculation.draft.least);
    if (const Field field = body["speculative.p_min"]) speculation.draft.min_probability = field.number(0, 1);
    for (scheduler::Lookup& lookup : speculation.lookups) {
        read_length(body["speculative.n_max"], 0, lookup.most);
        read_length(body["speculative.ngram_size_n"], 1, lookup.match);
        read_length(body["speculative.ngram_size_m"], 1, lookup.most);
        read_length(body["speculative.ngram_min_hits"], 1, lookup.hits);
    }
    return speculation;
}

Json speculation_json(const Speculation& speculation) {
    return {{"speculative.n_max", speculation.draft.most},
            {"speculative.n_min", speculation.draft.least},
            {"speculative.p_min", speculation.draft.min_probability}};
}

}  // namespace reprise::api
