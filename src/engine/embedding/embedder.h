#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/cache_scope.h"
#include "base/token.h"
#include "engine/options.h"
#include "model/vision/image.h"

namespace reprise::model {
class Model;
class Projector;
}  // namespace reprise::model

namespace reprise::engine {

/// How the states of a text's tokens become its embedding. The numbers are those of GGUF files.
enum class Pooling : uint8_t {
    none,  ///< They are all kept.
    mean,
    cls,  ///< The first.
    last,
    rank,  ///< The model's classifier turns them into scores.
};

/// What is absent is as the model's file says.
struct EmbeddingOptions {
    std::optional<Pooling> pooling;
    std::optional<bool> is_causal;
    model::Projector* projector = nullptr;  ///< For images. It must outlive the embedder.
};

/// One text to embed, or a query and a document to score.
struct EmbeddingInput {
    Tokens tokens;
    size_t second_part = 0;  ///< How many of the last tokens are the document's, for models that mark them.
    AdapterSet adapters;
    std::vector<model::ImageRef>
        images;  ///< Whose rows `tokens` holds, in order. Only if Traits::takes_images.
};

/// One row of numbers, or with no pooling a row for each token.
using Embedding = std::vector<float>;

/// Runs a model for its embeddings. It keeps nothing between calls. One thread at a time may call it.
class Embedder {
public:
    struct Traits {
        std::string engine;  ///< As --kernels spells it.
        bool exact = false;  ///< Whether an embedding is the same bits alone and in any batch.
        Pooling pooling = Pooling::none;
        size_t width = 0;         ///< The numbers in a row.
        size_t longest = 0;       ///< The tokens of one passage.
        size_t batch_tokens = 0;  ///< Of passages that go together. A longer one goes alone.
        size_t batch_passages = 0;
        std::vector<model::Adapter> adapters;
        bool takes_images = false;
    };

    virtual ~Embedder() = default;

    [[nodiscard]] virtual const Traits& traits() const = 0;

    /// Computes one batch of passages, none of them empty and all with the same adapters. One that is long or
    /// has images is read in pieces, and then the result is empty if `is_wanted` says no between them.
    virtual std::vector<Embedding> embed(std::span<const EmbeddingInput* const> batch,
                                         const std::function<bool()>& is_wanted) = 0;
};

/// Chooses an engine for `model`, which must outlive the result, and logs which.
/// Throws Error if the model cannot run with these options.
std::unique_ptr<Embedder> make_embedder(const model::Model& model, EngineOptions options,
                                        const EmbeddingOptions& embedding);

/// False for an encoder, which has only embeddings to give.
bool generates_text(const model::Model& model);

}  // namespace reprise::engine
