#include <algorithm>
#include <array>
#include <compare>
#include <functional>
#include <queue>
#include <string>
#include <unordered_map>
#include <utility>

#include "model/tokenizer/subword_model.h"
#include "model/tokenizer/trie.h"
#include "model/tokenizer/unicode.h"

namespace reprise::tokenizer {
namespace {

/// How a byte-level vocabulary spells each byte: a printable one as itself, and the others as U+0100 and on.
std::array<std::string, 256> byte_spellings() {
    std::array<std::string, 256> spellings;
    char32_t substitute = 0x100;
    for (char32_t byte = 0; byte < spellings.size(); ++byte) {
        const bool is_printable = (byte > ' ' && byte <= '~') || (byte > 0xA0 && byte != 0xAD);
        append_utf8(spellings.at(byte), is_printable ? byte : substitute++);
    }
    return spellings;
}

/// The tokens that are looked up by their text. The others are only ever made by merges.
Trie searchable_tokens(const ModelDefinition& definition) {
    std::vector<Trie::Entry> entries;
    for (Token token = 0; const std::string& text : definition.vocabulary) {
        if (definition.ignore_merges || (!text.empty() && character_at(text, 0).bytes == text.size()))
            entries.push_back({text, token});
        ++token;
    }
    return Trie(std::move(entries));
}

class Bpe final : public SubwordModel {
public:
    explicit Bpe(const ModelDefinition& definition)
        : tokens_(searchable_tokens(definition)),
          byte_fallback_(definition.byte_fallback),
          unknown_(definition.unknown),
          is_byte_level_(definition.byte_level),
          ignores_merges_(definition.ignore_merges),
          fuses_unknown_(definition.fuse_unknown) {
        merges_.reserve(definition.merges.size());
        for (uint32_t rank = 0; const auto& [left, right, merged] : definition.merges)
            merges_[key_of(left, right)] = {.rank = rank++, .token = merged};
    }

    [[nodiscard]] std::vector<Subword> tokenize(std::string_view word) const override {
        if (ignores_merges_) {
            if (const std::optional<Token> whole = tokens_.find(spell(word))) return {{*whole, 0}};
        }
        std::vector<Subword> subwords = characters_of(word);
        merge(subwords);
        return subwords;
    }

private:
    struct Merge {
        uint32_t rank;
        Token token;
    };

    /// A merge of the subword at `left` with the next one.
    struct Candidate {
        uint32_t rank, left;
        auto operator<=>(const Candidate&) const = default;
    };

    static uint64_t key_of(Token left, Token right) {
        return uint64_t{static_cast<uint32_t>(left)} << 32U | static_cast<uint32_t>(right);
    }

    /// `text` as the vocabulary would write it.
    [[nodiscard]] std::string spell(std::string_view text) const {
        if (!is_byte_level_) return std::string(text);
        std::string spelling;
        for (const char byte : text) spelling += byte_spellings_.at(static_cast<uint8_t>(byte));
        return spelling;
    }

    /// The word before any merge.
    [[nodiscard]] std::vector<Subword> characters_of(std::string_view word) const {
        std::vector<Subword> subwords;
        bool follows_unknown = false;
        for (uint32_t at = 0; at < word.size();) {
            const size_t bytes = is_byte_level_ ? 1 : character_at(word, at).bytes;
            const std::string spelling = spell(word.substr(at, bytes));
            const std::optional<Token> token = tokens_.find(spelling);
            if (token) {
                subwords.push_back({*token, at});
            } else if (!byte_fallback_.empty()) {
                for (const char byte : spelling)
                    subwords.push_back({byte_fallback_[static_cast<uint8_t>(byte)], at});
            } else if (unknown_ != kNoToken && !(fuses_unknown_ && follows_unknown)) {
                subwords.push_back({unknown_, at});
            }
            follows_unknown = !token;
            at += static_cast<uint32_t>(bytes);
        }
        return subwords;
    }

    /// Applies the earliest merge, leftmost first, until none is left.
    void merge(std::vector<Subword>& subwords) const {
        // The subwords that are left form a linked list. One that was merged away has no token.
        struct Links {
            uint32_t previous, next;
        };
        const auto count = static_cast<uint32_t>(subwords.size());
        std::vector<Links> links(count);
        for (uint32_t i = 0; i < count; ++i) links[i] = {.previous = i == 0 ? count : i - 1, .next = i + 1};

        const auto merge_at = [&](uint32_t left) -> const Merge* {
            if (left == count || links[left].next == count) return nullptr;
            const auto found = merges_.find(key_of(subwords[left].token, subwords[links[left].next].token));
            return found == merges_.end() ? nullptr : &found->second;
        };
        std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
        const auto consider = [&](uint32_t left) {
            if (const Merge* found = merge_at(left)) candidates.push({.rank = found->rank, .left = left});
        };
        for (uint32_t left = 0; left < count; ++left) consider(left);

        while (!candidates.empty()) {
            const auto [rank, left] = candidates.top();
            candidates.pop();
            const Merge* found = merge_at(left);
            if (found == nullptr || found->rank != rank) continue;  // One of the two has changed since.
            const uint32_t right = links[left].next;
            subwords[left].token = found->token;
            subwords[right].token = kNoToken;
            links[left].next = links[right].next;
            if (links[left].next != count) links[links[left].next].previous = left;
            consider(links[left].previous);
            consider(left);
        }
        std::erase_if(subwords, [](const Subword& subword) { return subword.token == kNoToken; });
    }

    std::array<std::string, 256> byte_spellings_ = byte_spellings();
    Trie tokens_;
    std::unordered_map<uint64_t, Merge> merges_;
    Tokens byte_fallback_;
    Token unknown_;
    bool is_byte_level_, ignores_merges_, fuses_unknown_;
};

}  // namespace

std::unique_ptr<SubwordModel> make_bpe(const ModelDefinition& definition) {
    return std::make_unique<Bpe>(definition);
}

}  // namespace reprise::tokenizer
