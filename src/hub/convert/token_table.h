#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "hub/convert/plan.h"
#include "hub/convert/tokenizer_kind.h"
#include "hub/json.h"

namespace reprise::hub {

/// A tokenizer's tokens and merges: one token for each row of the model's embeddings.
class TokenTable {
public:
    /// Takes tokenizer.json and tokenizer_config.json.
    TokenTable(const JsonField& tokenizer, const JsonField& settings, const TokenizerKind& kind,
               uint32_t size);

    [[nodiscard]] std::optional<uint32_t> find(const std::string& text) const;

    void add_to(Metadata& metadata) const;

private:
    /// The values of `tokenizer.ggml.token_type`.
    enum class Type : uint8_t { normal = 1, unknown, control, user_defined, unused, byte };

    void set(uint64_t id, const std::string& text, Type type, const JsonField& where);
    void add_token(uint64_t id, const JsonField& token);
    void mark_fallbacks(const JsonField& model);
    [[nodiscard]] std::vector<float> scores() const;

    bool is_byte_level_;
    std::vector<std::string> texts_;
    std::vector<Type> types_;
    std::unordered_map<std::string, uint32_t> ids_;
    std::vector<std::pair<std::string, std::string>> merges_;
};

}  // namespace reprise::hub
