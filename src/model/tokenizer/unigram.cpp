#include <algorithm>
#include <utility>

#include "model/tokenizer/subword_model.h"
#include "model/tokenizer/trie.h"
#include "model/tokenizer/unicode.h"

namespace reprise::tokenizer {
namespace {

/// How much less likely an unknown character is than the rarest token, as a logarithm.
constexpr double kUnknownPenalty = 10;

Trie scored_tokens(const ModelDefinition& definition) {
    std::vector<Trie::Entry> entries;
    entries.reserve(definition.scores.size());
    for (size_t id = 0; id < definition.scores.size(); ++id)
        entries.push_back({definition.vocabulary[id], static_cast<Token>(id)});
    return Trie(std::move(entries));
}

/// Finds the tokens with the highest sum of scores, by the Viterbi algorithm.
class Unigram final : public SubwordModel {
public:
    explicit Unigram(const ModelDefinition& definition)
        : tokens_(scored_tokens(definition)),
          scores_(definition.scores),
          unknown_(definition.unknown),
          unknown_score_(std::ranges::min(scores_) - kUnknownPenalty) {}

    [[nodiscard]] std::vector<Subword> tokenize(std::string_view word) const override {
        const std::vector<Path> best = best_paths(word);
        std::vector<Subword> subwords;
        for (size_t end = word.size(); end > 0; end = subwords.back().begin) {
            const Subword last = best[end].last;
            // Unknown characters in a row make one token.
            if (last.token == unknown_ && !subwords.empty() && subwords.back().token == unknown_)
                subwords.pop_back();
            subwords.push_back(last);
        }
        std::ranges::reverse(subwords);
        return subwords;
    }

private:
    struct Path {
        double score = 0;
        Subword last{kNoToken, 0};
    };

    /// The best path to each byte at which a character ends. Of two that tie, it has the longer last token.
    [[nodiscard]] std::vector<Path> best_paths(std::string_view word) const {
        std::vector<Path> best(word.size() + 1);
        for (uint32_t at = 0; at < word.size();) {
            const auto extend = [&](size_t length, Token token, double score) {
                const Path path{.score = best[at].score + score, .last = {token, at}};
                Path& known = best[at + length];
                if (known.last.token == kNoToken || path.score > known.score) known = path;
            };
            const size_t bytes = character_at(word, at).bytes;
            bool is_known = false;
            tokens_.for_each_prefix(word.substr(at), [&](Trie::Match match) {
                extend(match.length, match.value, scores_[static_cast<size_t>(match.value)]);
                is_known |= match.length == bytes;
            });
            if (!is_known) extend(bytes, unknown_, unknown_score_);
            at += static_cast<uint32_t>(bytes);
        }
        return best;
    }

    Trie tokens_;
    std::vector<double> scores_;
    Token unknown_;
    double unknown_score_;
};

}  // namespace

std::unique_ptr<SubwordModel> make_unigram(const ModelDefinition& definition) {
    return std::make_unique<Unigram>(definition);
}

}  // namespace reprise::tokenizer
