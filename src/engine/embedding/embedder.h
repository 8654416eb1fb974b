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

/// How the hidden states of a text's tokens become its embedding. The values are those of GGUF files.
enum class Pooling : uint8_t {
    none,  ///< Every token's state is returned.
    mean,
    cls,  ///< The first token's.
    last,
    rank,  ///< The model's classifier turns them into scores.
};

/// An absent option is taken from the model's file.
struct EmbeddingOptions {
    std::optional<Pooling> pooling;
    std::optional<bool> is_causal;
    model::Projector* projector = nullptr;  ///< For images. It must outlive the embedder.
};

/// One text to embed, or a query and a document to score.
struct EmbeddingInput {
    Tokens tokens;
    size_t second_part = 0;  ///< How many of the last tokens are the document's, and so have token type 1.
    AdapterSet adapters;
    /// The images whose placeholder rows are in `tokens`, in order. Only if Traits::takes_images.
    std::vector<model::ImageRef> images;
};

/// One row of numbers, or with no pooling a row for each token.
using Embedding = std::vector<float>;

/// Runs a model for its embeddings. It keeps nothing between calls. One thread at a time may call it.
class Embedder {
public:
    struct Traits {
        std::string engine;  ///< As --kernels spells it.
        bool exact = false;  ///< Whether embeddings are batch-invariant, bit for bit.
        Pooling pooling = Pooling::none;
        size_t width = 0;         ///< The numbers in a row.
        size_t longest = 0;       ///< The most tokens of one input.
        size_t batch_tokens = 0;  ///< The most tokens of a batch. A longer input is a batch of its own.
        size_t batch_inputs = 0;
        std::vector<model::Adapter> adapters;
        bool takes_images = false;
    };

    virtual ~Embedder() = default;

    [[nodiscard]] virtual const Traits& traits() const = 0;

    /// Embeds one batch of inputs, none of them empty and all with the same adapters. An input that is long
    /// or has images is prefilled in chunks, and the result is empty if `is_wanted` returns false between two
    /// chunks.
    virtual std::vector<Embedding> embed(std::span<const EmbeddingInput* const> batch,
                                         const std::function<bool()>& is_wanted) = 0;
};

/// Chooses an engine for `model`, which must outlive the result, and logs which.
/// Throws Error if the model cannot run with these options.
std::unique_ptr<Embedder> make_embedder(const model::Model& model, EngineOptions options,
                                        const EmbeddingOptions& embedding);

/// False for an encoder, which can only embed.
bool generates_text(const model::Model& model);

}  // namespace reprise::engine
