#pragma once

#include <array>
#include <cstddef>
#include <string_view>

// How the next tokens of an answer are guessed, so that one batch can check many.
namespace reprise::scheduler {

/// Guesses that the text goes on as it did where its last tokens occurred before.
struct NgramOptions {
    std::string_view name;  ///< As --spec-type spells it.
    bool is_on = false;
    size_t match = 12;  ///< The last tokens that must have occurred.
    size_t hits = 1;    ///< How often.

    /// Between these, guesses grow longer while they are right, and shorter while they are wrong.
    size_t least = 1;
    size_t most = 48;
};

/// Has the draft model guess, if there is one and no look-up finds anything.
struct DraftModelOptions {
    static constexpr std::string_view kName = "draft-simple";

    bool is_on = true;
    size_t least = 0;  ///< Shorter guesses are dropped.
    size_t most = 3;
    float min_probability = 0;  ///< A guess ends before a token that the draft is less sure of.
};

struct SpeculativeOptions {
    /// The most for any length here.
    static constexpr int kLongest = 1024;

    /// `llama-server`'s kinds, which here differ only in their numbers. The first that finds a match guesses.
    std::array<NgramOptions, 5> lookups{{{.name = "ngram-simple"},
                                         {.name = "ngram-map-k"},
                                         {.name = "ngram-map-k4v"},
                                         {.name = "ngram-mod", .match = 24, .most = 64},
                                         {.name = "ngram-cache", .match = 4, .most = 8}}};
    DraftModelOptions draft;

    /// Turns on the kind of this name. False if there is none.
    constexpr bool turn_on(std::string_view name) {
        bool* is_on = name == DraftModelOptions::kName ? &draft.is_on : nullptr;
        for (NgramOptions& lookup : lookups) {
            if (lookup.name == name) is_on = &lookup.is_on;
        }
        if (is_on != nullptr) *is_on = true;
        return is_on != nullptr;
    }

    constexpr void turn_off() {
        draft.is_on = false;
        for (NgramOptions& lookup : lookups) lookup.is_on = false;
    }
};

inline constexpr std::string_view kSpeculationNames =
    "none, draft-simple, ngram-simple, ngram-map-k, ngram-map-k4v, ngram-mod or ngram-cache";

}  // namespace reprise::scheduler
