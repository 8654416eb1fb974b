#include "server/fields/speculation_fields.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <ranges>

namespace reprise::server {
namespace {

using scheduler::SpeculativeOptions;

void read_length(const Field& field, int64_t least, size_t& length) {
    if (field)
        length = static_cast<size_t>(std::min<int64_t>(field.integer(least), SpeculativeOptions::kLongest));
}

void read_types(const Field& field, SpeculativeOptions& speculation) {
    speculation.turn_off();
    for (const auto part : std::views::split(field.string(), ',')) {
        const std::string_view name(part);
        if (name != "none" && !speculation.turn_on(name))
            field.refuse(fmt::format("must be {}", scheduler::kSpeculationNames));
    }
}

}  // namespace

SpeculativeOptions read_speculation(const Field& body, SpeculativeOptions speculation) {
    if (const Field field = body["speculative.type"]) read_types(field, speculation);
    read_length(body["speculative.n_max"], 0, speculation.draft.most);
    read_length(body["speculative.n_min"], 0, speculation.draft.least);
    if (const Field field = body["speculative.p_min"]) speculation.draft.min_probability = field.number(0, 1);
    for (scheduler::NgramOptions& lookup : speculation.lookups) {
        read_length(body["speculative.n_max"], 0, lookup.most);
        read_length(body["speculative.ngram_size_n"], 1, lookup.match);
        read_length(body["speculative.ngram_size_m"], 1, lookup.most);
        read_length(body["speculative.ngram_min_hits"], 1, lookup.hits);
    }
    return speculation;
}

Json speculation_json(const SpeculativeOptions& speculation) {
    return {{"speculative.n_max", speculation.draft.most},
            {"speculative.n_min", speculation.draft.least},
            {"speculative.p_min", speculation.draft.min_probability}};
}

}  // namespace reprise::server
