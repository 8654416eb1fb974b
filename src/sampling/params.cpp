#include "sampling/params.h"

#include <algorithm>

namespace reprise::engine {
namespace {

struct Spelling {
    Stage stage;
    char letter;
    std::string_view name;
};

/// A stage's own name comes before its others.
constexpr auto kSpellings = std::to_array<Spelling>({
    {Stage::penalties, 'e', "penalties"},
    {Stage::dry, 'd', "dry"},
    {Stage::top_n_sigma, 's', "top_n_sigma"},
    {Stage::top_k, 'k', "top_k"},
    {Stage::typical, 'y', "typ_p"},
    {Stage::typical, 'y', "typ"},
    {Stage::typical, 'y', "typical"},
    {Stage::typical, 'y', "typical_p"},
    {Stage::top_p, 'p', "top_p"},
    {Stage::top_p, 'p', "nucleus"},
    {Stage::min_p, 'm', "min_p"},
    {Stage::xtc, 'x', "xtc"},
    {Stage::temperature, 't', "temperature"},
    {Stage::temperature, 't', "temp"},
    {Stage::infill, 'i', "infill"},
});

template <class T>
std::optional<Stage> find_stage(T Spelling::* member, T value) {
    const auto* found = std::ranges::find(kSpellings, value, member);
    return found == kSpellings.end() ? std::nullopt : std::optional(found->stage);
}

}  // namespace

std::string_view name(Stage stage) {
    return std::ranges::find(kSpellings, stage, &Spelling::stage)->name;
}

std::optional<Stage> stage_named(std::string_view name) {
    std::string plain(name);
    std::ranges::replace(plain, '-', '_');
    return find_stage(&Spelling::name, std::string_view(plain));
}

std::optional<Stage> stage_lettered(char letter) {
    return find_stage(&Spelling::letter, letter);
}

}  // namespace reprise::engine
