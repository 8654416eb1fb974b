#include "app/search_model.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "app/loaded_model.h"
#include "base/error.h"
#include "documents/search/boundaries.h"
#include "documents/search/passages.h"
#include "engine/embedding/rerank_input.h"

namespace reprise::app {
namespace {

using engine::EmbeddingInput;
using engine::Pooling;

/// About the tokens of the longest passage. A model's own limit could take gigabytes.
constexpr size_t kSearchContext = 2048;

/// Rerankers are trained on short texts, and overlook an answer late in a long one. So a passage is scored in
/// parts of this length, and by the best of them.
constexpr size_t kRerankedCodePoints = 1000;

std::unique_ptr<engine::Embedder> make_search_embedder(const model::Model& model, const ModelChoice& choice,
                                                       SearchModel::Role role, size_t threads) {
    const bool reranks = role == SearchModel::Role::reranker;
    std::unique_ptr<engine::Embedder> embedder =
        engine::make_embedder(model, {.context = kSearchContext, .threads = threads},
                              {.pooling = reranks ? std::optional(Pooling::rank) : std::nullopt});
    const Pooling pooling = embedder->traits().pooling;
    if (reranks && pooling != Pooling::rank) {
        throw Error(ErrorKind::invalid,
                    fmt::format("--rerank-model needs a model with a classifier, which {} lacks: try "
                                "cross-encoder/ms-marco-MiniLM-L6-v2",
                                choice.name));
    }
    if (!reranks && (pooling == Pooling::rank || pooling == Pooling::none)) {
        throw Error(
            ErrorKind::invalid,
            fmt::format("--embedding-model needs a model that gives one vector for a text, which {} does "
                        "not: try sentence-transformers/all-MiniLM-L6-v2",
                        choice.name));
    }
    return embedder;
}

/// About as much of `text` as `format` turns into at most `limit` tokens. The text is cut, and not its
/// tokens, so that those which the model wants at the end stay.
template <class Format>
std::string_view text_within(size_t limit, std::string_view text, const Format& format) {
    text = documents::first_code_points(text, documents::kMaxPassageCodePoints);
    for (;;) {
        const size_t tokens = format(text).tokens.size();
        if (tokens <= limit || text.empty()) return text;
        text =
            documents::first_code_points(text, documents::count_code_points(text) * limit / tokens * 31 / 32);
    }
}

/// A classifier gives one logit, or else the probabilities of "yes" and "no".
float log_odds_of(const engine::Embedding& scores) {
    constexpr float kLeast = 1e-9F;
    const bool are_probabilities = scores.size() == 2 && std::abs(scores[0] + scores[1] - 1) < 1e-3F;
    return are_probabilities ? std::log(std::max(scores[0], kLeast) / std::max(scores[1], kLeast))
                             : scores[0];
}

}  // namespace

SearchModel::SearchModel(const ModelChoice& choice, Role role, const ModelOptions& options)
    : files_(std::make_shared<PinnedFiles>(digests_for(options.runtime))),
      model_(resolve_model(choice, options), {}, {}, files_),
      queue_(make_search_embedder(model_, choice, role, options.runtime.engine.threads)) {
    if (role != Role::embedder) return;
    // The files alone, so that vectors outlast an upgrade that changes only their rounding.
    std::memcpy(&id_, weights_key(model_.files()).data(), sizeof id_);
}

/// A vocabulary has long tokens for the languages that its model was trained on. It spells others letter by
/// letter, or as unknown tokens, which have no text.
double SearchModel::familiarity(std::string_view text) const {
    constexpr double kForeignTokenSize = 2.3;
    constexpr double kNativeTokenSize = 3.5;
    constexpr double kLeastFamiliarity = 0.1;
    const model::Vocabulary& vocabulary = model_.vocabulary();
    const Tokens tokens = vocabulary.tokenize(
        documents::first_code_points(text, documents::kMaxPassageCodePoints), {.parse = false});
    std::string known;
    for (const Token token : tokens) known += vocabulary.piece(token, /*special=*/false);
    // Bytes alone would flatter Hindi, and code points alone would slight Chinese.
    const double size = static_cast<double>(known.size() + documents::count_code_points(known)) / 2 /
                        static_cast<double>(std::max(tokens.size(), 1UZ));
    return std::clamp((size - kForeignTokenSize) / (kNativeTokenSize - kForeignTokenSize), kLeastFamiliarity,
                      1.0);
}

std::vector<std::vector<float>> SearchModel::embed(std::span<const std::string_view> texts,
                                                   const std::string& tenant,
                                                   const std::function<bool()>& is_wanted) {
    const auto tokenized = [&](std::string_view text) {
        Tokens tokens = model_.vocabulary().tokenize(text, {.add = true, .parse = false});
        if (tokens.empty()) tokens.push_back(0);  // A tokenizer may drop all of a text.
        return EmbeddingInput{.tokens = std::move(tokens)};
    };
    std::vector<EmbeddingInput> inputs;
    for (const std::string_view text : texts)
        inputs.push_back(tokenized(text_within(queue_.traits().longest, text, tokenized)));
    return queue_.embed(inputs, is_wanted, tenant);
}

std::vector<float> SearchModel::rerank(std::string_view query, std::span<const documents::SearchHit> hits,
                                       const std::string& tenant, const std::function<bool()>& is_wanted) {
    const size_t longest = queue_.traits().longest;
    // At least half is left for the passage.
    query = text_within(longest / 2, query,
                        [&](std::string_view text) { return engine::format_pair(model_, text, ""); });
    const auto paired = [&](std::string_view text) { return engine::format_pair(model_, query, text); };
    std::vector<EmbeddingInput> inputs;
    std::vector<size_t> owners;
    for (size_t i = 0; i < hits.size(); ++i) {
        for (const std::string_view part : documents::split_passages(hits[i].text, {}, kRerankedCodePoints)) {
            inputs.push_back(paired(text_within(longest, part, paired)));
            owners.push_back(i);
        }
    }
    const auto trust = static_cast<float>(familiarity(query));
    const std::vector<engine::Embedding> scores = queue_.embed(inputs, is_wanted, tenant);
    std::vector<float> odds(hits.size(), std::numeric_limits<float>::lowest());
    for (size_t i = 0; i < scores.size(); ++i)
        odds[owners[i]] = std::max(odds[owners[i]], trust * log_odds_of(scores[i]));
    return odds;
}

}  // namespace reprise::app
