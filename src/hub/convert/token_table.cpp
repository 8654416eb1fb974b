#include "hub/convert/token_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <ranges>
#include <utility>

#include "hub/convert/tokenizer_json.h"

namespace reprise::hub {

TokenTable::TokenTable(const JsonField& tokenizer, const JsonField& settings, const TokenizerKind& kind,
                       uint32_t size)
    : is_byte_level_(kind.is_byte_level), texts_(size), types_(size, Type::unused) {
    const JsonField model = tokenizer["model"];
    for (const auto& [text, id] : model["vocab"].fields()) {
        if (id.count() >= size) id.fail_invalid(fmt::format("below the model's vocab_size, {}", size));
        if (types_[id.count()] != Type::unused) id.fail_invalid("an id of its own");
        set(id.count(), text, Type::normal, id);
    }
    for (const JsonField& token : tokenizer["added_tokens"].items()) add_token(token["id"].count(), token);
    for (const auto& [key, token] : settings["added_tokens_decoder"].fields()) {
        uint64_t id = size;
        std::from_chars(std::to_address(key.begin()), std::to_address(key.end()), id);
        add_token(id, token);
    }
    // Embeddings are often padded to a round number of rows.
    for (uint32_t id = 0; id < size; ++id) {
        if (types_[id] == Type::unused) set(id, fmt::format("[PAD{}]", id), Type::unused, model["vocab"]);
    }
    for (const JsonField& merge : model["merges"].items()) merges_.push_back(parse_merge(merge));
    if (!is_byte_level_) mark_fallbacks(model);
}

std::optional<uint32_t> TokenTable::find(const std::string& text) const {
    const auto found = ids_.find(text);
    return found == ids_.end() ? std::nullopt : std::optional(found->second);
}

// llama.cpp aborts on two tokens with the same text, and reads texts as C strings.
void TokenTable::set(uint64_t id, const std::string& text, Type type, const JsonField& where) {
    if (text.empty() || text.contains('\0'))
        where.fail_unsupported("tokens that are not empty and hold no NUL", quote(text));
    if (find(text).value_or(id) != id)
        where.fail_unsupported("tokens that differ", "a second " + quote(text));
    ids_.erase(texts_[id]);
    ids_[text] = static_cast<uint32_t>(id);
    texts_[id] = text;
    types_[id] = type;
}

void TokenTable::add_token(uint64_t id, const JsonField& token) {
    if (id >= texts_.size()) return;  // Often a padding token: the model can neither read nor write it.
    const Type type = token["special"].flag_or(false) ? Type::control : Type::user_defined;
    set(id, token["content"].text(), type, token["content"]);
}

void TokenTable::mark_fallbacks(const JsonField& model) {
    for (int byte = 0; byte < 256; ++byte) {
        const std::string text = fmt::format("<0x{:02X}>", byte);
        const std::optional<uint32_t> id = find(text);
        if (!id) model["vocab"].fail_unsupported("a token for every byte", "without " + text);
        types_[*id] = Type::byte;
    }
    if (const auto id = find(model["unk_token"].text_or(""))) types_[*id] = Type::unknown;
}

// SentencePiece first makes the token with the highest score, as BPE first applies the earliest merge.
std::vector<float> TokenTable::scores() const {
    std::vector<float> scores(texts_.size(), -static_cast<float>(merges_.size()));
    for (size_t rank = 0; rank < merges_.size(); ++rank) {
        if (const auto id = find(merges_[rank].first + merges_[rank].second)) {
            scores[*id] = std::max(scores[*id], -static_cast<float>(rank));
        }
    }
    return scores;
}

void TokenTable::add_to(Metadata& metadata) const {
    metadata["tokenizer.ggml.tokens"] = texts_;
    metadata["tokenizer.ggml.token_type"] =
        types_ | std::views::transform(std::to_underlying<Type>) | std::ranges::to<std::vector<int32_t>>();
    if (is_byte_level_) {
        const auto join = [](const auto& merge) { return merge.first + " " + merge.second; };
        metadata["tokenizer.ggml.merges"] =
            merges_ | std::views::transform(join) | std::ranges::to<std::vector<std::string>>();
    } else {
        metadata["tokenizer.ggml.scores"] = scores();
    }
}

}  // namespace reprise::hub
