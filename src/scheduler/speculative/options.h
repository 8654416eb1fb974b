#pragma once

#include <array>
#include <cstddef>
#include <string_view>

// Speculative decoding: draft tokens are proposed cheaply, and the target model verifies many in one batch.
namespace reprise::scheduler {

/// Prompt lookup: proposes the tokens that followed an earlier occurrence of the last n-gram.
struct NgramOptions {
    std::string_view name;  ///< As --spec-type spells it.
    bool is_on = false;
    size_t ngram_size = 12;  ///< The length of the n-gram.
    size_t min_hits = 1;     ///< The earlier occurrences that it needs.

    /// Between these bounds, a draft is as long as is likely to pay.
    size_t min_tokens = 1;
    size_t max_tokens = 48;
};

/// The draft model or MTP head, if there is one, proposes whenever prompt lookup does not.
struct DraftModelOptions {
    static constexpr std::string_view kName = "draft-simple";
    static constexpr std::string_view kMtpName = "draft-mtp";

    bool is_on = true;
    bool is_mtp = false;    ///< Whether the server drafts with an MTP head. Requests cannot change it.
    size_t min_tokens = 0;  ///< Shorter drafts are dropped.
    size_t max_tokens = 3;
    float min_probability = 0;  ///< A draft ends before the first token that is less likely than this.
};

struct SpeculativeOptions {
    /// The upper bound of every length in these options.
    static constexpr int kLongest = 1024;

    /// The variant that is on unless another kind is chosen, where it cannot change an answer.
    static constexpr std::string_view kAutoName = "ngram-auto";

    /// `llama-server`'s n-gram variants and ours, which differ only in their parameters. The first that finds
    /// a match proposes.
    std::array<NgramOptions, 6> ngram_variants{{{.name = "ngram-simple"},
                                                {.name = "ngram-map-k"},
                                                {.name = "ngram-map-k4v"},
                                                {.name = "ngram-mod", .ngram_size = 24, .max_tokens = 64},
                                                {.name = "ngram-cache", .ngram_size = 4, .max_tokens = 8},
                                                {.name = kAutoName, .ngram_size = 4}}};
    DraftModelOptions draft;

    [[nodiscard]] constexpr bool is_automatic() const { return ngram_variants.back().is_on; }

    /// Enables the variant with this name. Returns false if there is none.
    constexpr bool turn_on(std::string_view name) {
        const bool names_draft =
            name == DraftModelOptions::kName || (draft.is_mtp && name == DraftModelOptions::kMtpName);
        bool* is_on = names_draft ? &draft.is_on : nullptr;
        for (NgramOptions& lookup : ngram_variants) {
            if (lookup.name == name) is_on = &lookup.is_on;
        }
        if (is_on != nullptr) *is_on = true;
        return is_on != nullptr;
    }

    constexpr void turn_off() {
        draft.is_on = false;
        for (NgramOptions& lookup : ngram_variants) lookup.is_on = false;
    }
};

inline constexpr std::string_view kSpeculationNames =
    "none, draft-simple, draft-mtp, ngram-simple, ngram-map-k, ngram-map-k4v, ngram-mod, ngram-cache or "
    "ngram-auto";

}  // namespace reprise::scheduler
