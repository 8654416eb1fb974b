#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "app/loaded_model.h"
#include "engine/embedding/pooling.h"
#include "server/http/http.h"
#include "server/http/json.h"

/// What the routes for embeddings and reranking share, in every dialect.
namespace reprise::server {

inline constexpr size_t kMaxPassages = 16'384;

/// What becomes of an input that is too long. The tokens that the model wants around a text always stay.
enum class Truncation : uint8_t { none, keep_start, keep_end };

struct EmbeddingOptions {
    Truncation truncation = Truncation::none;
    std::optional<size_t> max_tokens;  ///< Truncate to this, if it is below the model's limit.
    int32_t norm = engine::kEuclideanNorm;
    bool needs_pooling = true;  ///< Whether to refuse a model that gives a row for each token.
};

struct Embeddings {
    std::vector<engine::Embedding> vectors;
    size_t width = 0;   ///< The numbers in a row.
    size_t tokens = 0;  ///< Of all inputs, after truncation.
};

/// Embeds `input`, which is a text or a list of texts, with the `dimensions` and the `lora` of `body`.
Embeddings embed(const app::LoadedModel& loaded, const HttpRequest& http, const Field& body,
                 const Field& input, const EmbeddingOptions& options);

/// Refuses a text that is far too long and may not be truncated, without tokenizing all of it.
void require_rough_fit(const Field& text, const EmbeddingOptions& options, const app::LoadedModel& loaded);

/// Truncates `passage` as the options allow, and refuses `field` if it is still too long. `frame` has the
/// tokens that it would have with an empty text. `counted` says what the count includes besides `field`.
void fit_passage(engine::EmbeddingInput& passage, TokenSpan frame, const EmbeddingOptions& options,
                 const Field& field, std::string_view counted, const app::LoadedModel& loaded);

/// Computes `passages` with the `lora` of `body`.
std::vector<engine::Embedding> embed_passages(std::span<engine::EmbeddingInput> passages,
                                              const app::LoadedModel& loaded, const HttpRequest& http,
                                              const Field& body);

}  // namespace reprise::server
