#pragma once

#include <cstddef>
#include <string>

#include "core/token.h"

struct llama_vocab;

namespace reprise::engine {

/// A model's tokenizer. Any thread may use it, while the model lives.
class Vocabulary {
public:
    explicit Vocabulary(const llama_vocab* vocab);

    [[nodiscard]] size_t size() const;

    /// The bytes of a valid token. A control token has none unless `special`.
    [[nodiscard]] std::string piece(Token token, bool special) const;

    [[nodiscard]] bool ends_generation(Token token) const;

private:
    const llama_vocab* vocab_;
};

}  // namespace reprise::engine
