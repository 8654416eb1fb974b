#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "hub/convert/plan.h"
#include "hub/convert/quantization.h"
#include "hub/convert/tokenizer.h"
#include "hub/json.h"

namespace reprise::hub {

/// A model architecture that can be imported, with the hyperparameters of one checkpoint.
class Architecture {
public:
    virtual ~Architecture() = default;

    /// Throws for a tokenizer that cannot be reproduced exactly.
    [[nodiscard]] virtual ImportedTokenizer tokenizer(const TokenizerFiles& files) const = 0;

    /// Whether the plan has a projector.
    [[nodiscard]] virtual bool has_projector() const { return false; }

    /// The GGUF files' tensors and metadata, without the tokenizer's keys. Throws unless `stored` holds
    /// exactly the tensors that the config implies, with the right shapes. `origin` names the checkpoint in
    /// messages.
    [[nodiscard]] virtual ImportPlan plan(StoredTensors stored, const Quantization& quantization,
                                          std::string_view origin) const = 0;
};

// Each of these throws for a setting that the imported model would not reproduce.

/// From config.json.
std::unique_ptr<Architecture> read_llama(const JsonField& config);

/// From config.json, and the config of a sentence-transformers Pooling module, which may be null.
std::unique_ptr<Architecture> read_bert(const JsonField& config, const JsonField& pooling);

/// From config.json and preprocessor_config.json, of Idefics3 or SmolVLM.
std::unique_ptr<Architecture> read_idefics3(const JsonField& config, const JsonField& preprocessor);

// Readers of the fields that every architecture's config.json has. Each throws an Error that names the
// field.

inline constexpr uint32_t kMaxLayers = 512;  // llama.cpp's limit.
inline constexpr uint32_t kMaxSize = 1U << 24U;

/// A whole number from 1 to `limit`.
uint32_t size(const JsonField& field, uint32_t limit = kMaxSize);
uint32_t size_or(const JsonField& field, uint32_t absent, uint32_t limit = kMaxSize);

double positive(const JsonField& field);
float positive_or(const JsonField& field, float absent);

/// Refuses weights that are quantized already.
void require_plain_weights(const JsonField& config);

}  // namespace reprise::hub
