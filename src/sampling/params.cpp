#include "sampling/params.h"

#include <algorithm>

namespace reprise::sampling {
namespace {

struct Spelling {
    SamplerType stage;
    char letter;
    std::string_view name;
};

/// A sampler's canonical name comes before its aliases.
constexpr auto kSpellings = std::to_array<Spelling>({
    {SamplerType::penalties, 'e', "penalties"},
    {SamplerType::dry, 'd', "dry"},
    {SamplerType::top_n_sigma, 's', "top_n_sigma"},
    {SamplerType::top_k, 'k', "top_k"},
    {SamplerType::typical, 'y', "typ_p"},
    {SamplerType::typical, 'y', "typ"},
    {SamplerType::typical, 'y', "typical"},
    {SamplerType::typical, 'y', "typical_p"},
    {SamplerType::top_p, 'p', "top_p"},
    {SamplerType::top_p, 'p', "nucleus"},
    {SamplerType::min_p, 'm', "min_p"},
    {SamplerType::xtc, 'x', "xtc"},
    {SamplerType::temperature, 't', "temperature"},
    {SamplerType::temperature, 't', "temp"},
    {SamplerType::infill, 'i', "infill"},
});

template <class T>
std::optional<SamplerType> find_stage(T Spelling::* member, T value) {
    const auto* found = std::ranges::find(kSpellings, value, member);
    return found == kSpellings.end() ? std::nullopt : std::optional(found->stage);
}

}  // namespace

std::string_view name(SamplerType stage) {
    return std::ranges::find(kSpellings, stage, &Spelling::stage)->name;
}

std::optional<SamplerType> sampler_from_name(std::string_view name) {
    std::string plain(name);
    std::ranges::replace(plain, '-', '_');
    return find_stage(&Spelling::name, std::string_view(plain));
}

std::optional<SamplerType> sampler_from_letter(char letter) {
    return find_stage(&Spelling::letter, letter);
}

}  // namespace reprise::sampling
