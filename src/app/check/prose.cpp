#include "app/check/prose.h"

#include <array>
#include <string_view>

#include "base/error.h"

namespace reprise::check {
namespace {

/// A sentence takes one phrase from each row.
constexpr auto kPhrases = std::to_array<std::array<std::string_view, 8>>({
    {"At dawn", "Later that week", "In the spring of that year", "After the storm", "On market day",
     "Before the bridge was built", "Once the harvest was in", "Towards evening"},
    {"the miller's daughter", "an old surveyor", "the ferryman", "a clerk from the bank", "the schoolteacher",
     "two of the fishermen", "her youngest brother", "the new doctor"},
    {"carried", "asked about", "went looking for", "paid too much for", "made a drawing of", "mended",
     "forgot all about", "quarrelled over"},
    {"a crate of apples", "the map of the estuary", "a brass lantern", "the church clock", "seven letters",
     "a borrowed saddle", "the last sack of flour", "an oak chest"},
    {"behind the station.", "while the others slept.", "and told nobody.", "on the road to the quarry.",
     "in spite of the rain.", "as the council had ordered.", "for the third time.", "down by the harbour."},
});

}  // namespace

std::string Prose::next_sentence() {
    std::string sentence;
    for (const auto& choices : kPhrases) sentence.append(" ").append(choices.at(random_() % choices.size()));
    return sentence;
}

Tokens Prose::next(const model::Vocabulary& vocabulary, size_t count) {
    Tokens tokens;
    while (tokens.size() < count) {
        const size_t before = tokens.size();
        try {
            tokens.append_range(vocabulary.tokenize(next_sentence(), {}));
        } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the same as a text that has no tokens.
        }
        if (tokens.size() == before) tokens.push_back(static_cast<Token>(random_() % vocabulary.size()));
    }
    tokens.resize(count);
    return tokens;
}

Tokens Prose::opening(const model::Vocabulary& vocabulary, size_t count) {
    Tokens tokens = vocabulary.tokenize_prompt("", {});
    tokens.append_range(next(vocabulary, count));
    tokens.resize(count);
    return tokens;
}

}  // namespace reprise::check
