#include "model/tokenizer/tokenizer.h"

#include <algorithm>
#include <span>
#include <string>
#include <utility>

#include "base/utf8.h"
#include "model/tokenizer/edited_text.h"
#include "model/tokenizer/pre_tokenizers.h"
#include "model/tokenizer/unicode.h"

namespace reprise::tokenizer {
namespace {

constexpr std::string_view kMetaspace = "▁";

std::unique_ptr<SubwordModel> make_model(const ModelDefinition& definition) {
    switch (definition.kind) {
        case ModelDefinition::Kind::bpe:
            return make_bpe(definition);
        case ModelDefinition::Kind::word_piece:
            return make_word_piece(definition);
        case ModelDefinition::Kind::unigram:
            return make_unigram(definition);
    }
    std::unreachable();
}

/// Part of a text that may have been edited, which can trace its bytes back to the input.
struct Slice {
    std::string_view text;
    size_t begin = 0;  ///< In `edited`, or else in the input.
    const EditedText* edited = nullptr;
    const Slice* source = nullptr;  ///< What `edited` was made from.

    static Slice of(const EditedText& edited, const Slice& source) {
        return {edited.view(), 0, &edited, &source};
    }

    [[nodiscard]] Slice part(TextRange range) const {
        return {range.of(text), begin + range.begin, edited, source};
    }
    [[nodiscard]] Slice from(size_t at) const { return part({.begin = at, .end = text.size()}); }

    [[nodiscard]] size_t origin(size_t at) const {
        return edited ? source->origin(edited->origin(begin + at)) : begin + at;
    }
};

}  // namespace

/// The state of one call of encode(). Each stage hands parts of its text to the next.
class Tokenizer::Encoder {
public:
    Encoder(const Tokenizer& tokenizer, const StaysText& stays_text)
        : tokenizer_(tokenizer), stays_text_(stays_text) {}

    Encoding encode(std::string_view text) && {
        cut_out(tokenizer_.raw_tokens_, {text}, [&](const Slice& part) { normalize(part); });
        return std::move(encoding_);
    }

private:
    void cut_out(const AddedTokens& tokens, const Slice& slice, const auto& on_text) {
        tokens.split(slice.text,
                     {.stays_text = [&](const AddedToken& token,
                                        TextRange range) { return stays_text(token, slice.part(range)); },
                      .on_text = [&](TextRange range) { on_text(slice.part(range)); },
                      .on_token = [&](Token token, size_t begin) { emit(token, slice.origin(begin)); }});
    }

    void normalize(const Slice& slice) {
        EditedText normalized(slice.text);
        tokenizer_.normalizers_.apply(normalized);
        cut_out(tokenizer_.normalized_tokens_, Slice::of(normalized, slice),
                [&](const Slice& part) { pre_tokenize(part, tokenizer_.pre_tokenizers_); });
    }

    void pre_tokenize(Slice slice, std::span<const PreTokenizer> steps) {
        if (steps.empty()) {
            if (tokenizer_.metaspace_.enabled) {
                apply_metaspace(slice);
            } else {
                encode_word(slice);
            }
            return;
        }
        while (!slice.text.empty()) {
            const TextRange word = first_word(steps.front(), slice.text);
            if (word.begin < word.end) pre_tokenize(slice.part(word), steps.subspan(1));
            slice = slice.from(word.end);
        }
    }

    void apply_metaspace(const Slice& slice) {
        const Metaspace& metaspace = tokenizer_.metaspace_;
        const bool prepends = metaspace.prepend == Metaspace::Prepend::always ||
                              (metaspace.prepend == Metaspace::Prepend::first && slice.origin(0) == 0);
        const std::string_view text = slice.text;
        EditedText marked(text);
        if (prepends && !text.starts_with(' ') && !text.starts_with(kMetaspace)) {
            const TextRange first{.end = character_at(text, 0).bytes};
            marked.replace(first, std::string(kMetaspace).append(first.of(text)));
        }
        for (size_t at = text.find(' '); at < text.size(); at = text.find(' ', at + 1))
            marked.replace({.begin = at, .end = at + 1}, kMetaspace);
        marked.commit();

        for (Slice rest = Slice::of(marked, slice); !rest.text.empty();) {
            const size_t end = std::min(metaspace.split ? rest.text.find(kMetaspace, 1) : rest.text.size(),
                                        rest.text.size());
            encode_word(rest.part({.end = end}));
            rest = rest.from(end);
        }
    }

    /// Most words of a long text are repeats, so short ones are tokenized once.
    void encode_word(const Slice& word) {
        constexpr size_t kLongestCached = 64;
        constexpr size_t kMaxCached = 1U << 16U;
        if (const auto found = cache_.find(word.text); found != cache_.end()) {
            emit_word(word, found->second);
            return;
        }
        const Slice rest = encode_windows(word);
        std::vector<Subword> subwords = tokenizer_.model_->tokenize(rest.text);
        emit_word(rest, subwords);
        if (word.text.size() <= kLongestCached && cache_.size() < kMaxCached)
            cache_.emplace(word.text, std::move(subwords));
    }

    /// Encodes a very long word in windows, except for the last window, which it returns. Some tokenizers
    /// treat a whole text as one word, and a subword model needs dozens of bytes of memory for each byte.
    /// Cutting a window changes only the subwords near its end, so its last quarter is left to the next
    /// window.
    Slice encode_windows(Slice word) {
        constexpr size_t kWindowBytes = 1U << 20U;
        for (size_t size = kWindowBytes; word.text.size() > size;) {
            std::string_view window = word.text.substr(0, size);
            window.remove_suffix(utf8::unfinished_tail(window));
            const std::vector<Subword> subwords = tokenizer_.model_->tokenize(window);
            const auto next = std::ranges::lower_bound(subwords, size / 4 * 3, {}, &Subword::begin);
            if (next == subwords.end()) {
                size *= 2;  // One unknown token stands for all the rest.
                continue;
            }
            emit_word(word, std::span(subwords.begin(), next));
            word = word.from(next->begin);
            size = kWindowBytes;
        }
        return word;
    }

    void emit_word(const Slice& word, std::span<const Subword> subwords) {
        for (const auto [token, begin] : subwords) {
            if (!break_up(token, word.from(begin))) emit(token, word.origin(begin));
        }
    }

    /// The subword model may know an added token too. If that has to stay text, it is encoded in two parts.
    bool break_up(Token token, const Slice& rest) {
        const auto found = tokenizer_.added_by_id_.find(token);
        if (found == tokenizer_.added_by_id_.end() || !rest.text.starts_with(found->second.content))
            return false;
        const Slice spelling = rest.part({.end = found->second.content.size()});
        const size_t cut = character_at(spelling.text, 0).bytes;
        if (cut >= spelling.text.size() || !stays_text(found->second, spelling)) return false;
        encode_word(spelling.part({.end = cut}));
        encode_word(spelling.from(cut));
        return true;
    }

    [[nodiscard]] bool stays_text(const AddedToken& token, const Slice& spelling) const {
        // A normalizer may have put a ▁ before the token's own text. The origin of that space does not
        // matter.
        const size_t end = spelling.text.size();
        const size_t begin = end - std::min(end, token.content.size());
        return stays_text_(token, {.begin = spelling.origin(begin), .end = spelling.origin(end - 1) + 1});
    }

    void emit(Token token, size_t offset) {
        // Tokens overlap if one strips the white space that the next one spells.
        const uint32_t previous = encoding_.offsets.empty() ? 0 : encoding_.offsets.back();
        encoding_.tokens.push_back(token);
        encoding_.offsets.push_back(std::max(previous, static_cast<uint32_t>(offset)));
    }

    struct TextHash : std::hash<std::string_view> {
        using is_transparent = void;
    };

    const Tokenizer& tokenizer_;
    const StaysText& stays_text_;
    std::unordered_map<std::string, std::vector<Subword>, TextHash, std::equal_to<>> cache_;
    Encoding encoding_;
};

Tokenizer::Tokenizer(const Definition& definition)
    : normalizers_(definition.normalizers),
      raw_tokens_(AddedTokens::raw(definition.added_tokens)),
      normalized_tokens_(AddedTokens::normalized(definition.added_tokens, normalizers_)),
      pre_tokenizers_(definition.pre_tokenizers),
      metaspace_(definition.metaspace),
      model_(make_model(definition.model)) {
    for (const AddedToken& token : definition.added_tokens) added_by_id_.emplace(token.id, token);
}

Encoding Tokenizer::encode(std::string_view text, const StaysText& stays_text) const {
    return Encoder(*this, stays_text).encode(text);
}

}  // namespace reprise::tokenizer
