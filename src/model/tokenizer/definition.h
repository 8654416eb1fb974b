#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "base/token.h"

/// Tokenizes as Hugging Face's `tokenizers` does with a tokenizer.json, for the steps that a Definition can
/// hold.
namespace reprise::tokenizer {

inline constexpr Token kNoToken = -1;

/// A token that is cut out of a text before the subword model sees the rest.
struct AddedToken {
    Token id = kNoToken;
    std::string content;
    bool special = false;      ///< It stays text unless special tokens are parsed.
    bool normalized = false;   ///< It is looked for after normalization, in its own normalized form.
    bool lstrip = false;       ///< It swallows the white space before it.
    bool rstrip = false;       ///< It swallows the white space after it.
    bool single_word = false;  ///< It does not count inside a word.
};

/// One step of normalization.
struct Normalizer {
    enum class Kind : uint8_t {
        nfc,
        nfd,
        clean_text,      ///< Drops control characters, and turns all white space into spaces.
        pad_ideographs,  ///< Puts a space on each side of a CJK ideograph.
        drop_marks,      ///< Drops non-spacing marks.
        lowercase,
        strip_left,
        strip_right,
        prepend,         ///< Puts `content` before a text that is not empty.
        replace,         ///< Replaces `pattern` with `content`.
        replace_spaces,  ///< Replaces two or more spaces in a row with `content`.
        precompiled,     ///< Applies SentencePiece's table of replacements, which `content` holds in base64.
    };

    Kind kind = Kind::nfc;
    std::string pattern;
    std::string content;
};

/// A way to split text into words. No token reaches across two words.
enum class PreTokenizer : uint8_t {
    whitespace,  ///< At white space, which is dropped.
    bert,        ///< The same, and each punctuation mark is a word.
    digits,      ///< Each digit is a word.
    gpt2,        ///< By GPT-2's regular expression.
    llama3,      ///< By tiktoken's, with numbers of up to three digits.
    qwen2,       ///< By tiktoken's, with single digits.
};

/// The last pre-tokenizer of a SentencePiece model, which spells each space as ▁.
struct Metaspace {
    /// Which words get a ▁ in front, unless they start with one.
    enum class Prepend : uint8_t { never, first, always };

    bool enabled = false;
    Prepend prepend = Prepend::never;
    bool split = false;  ///< Each ▁ starts a word.
};

/// The algorithm that turns a word into tokens, and its data.
struct ModelDefinition {
    enum class Kind : uint8_t { bpe, word_piece, unigram };

    Kind kind = Kind::bpe;

    /// By id, for each row of the embeddings. An id that the subword model never gives has no text.
    std::vector<std::string> vocabulary;
    Token unknown = kNoToken;  ///< Only BPE may lack it, and then drops what it cannot spell.

    // BPE
    std::vector<std::array<Token, 3>> merges;  ///< Left, right and merged token. The earliest goes first.
    Tokens byte_fallback;        ///< The token of each byte, for characters without a token; or empty.
    bool byte_level = false;     ///< The vocabulary spells bytes, with GPT-2's character for each.
    bool ignore_merges = false;  ///< A word that is a token is taken whole.
    bool fuse_unknown = false;

    // WordPiece
    std::string continuing_prefix = "##";
    uint64_t max_word_characters = 100;

    // Unigram
    std::vector<double> scores;  ///< By id. They end where the vocabulary's own tokens do.
};

/// What a model's files say about its tokens, including what GGUF has no keys for.
struct Definition {
    std::vector<AddedToken> added_tokens;
    std::vector<Normalizer> normalizers;
    std::vector<PreTokenizer> pre_tokenizers;
    Metaspace metaspace;
    ModelDefinition model;

    Tokens end_tokens;         ///< Those that end generation, beyond the three that GGUF holds.
    bool marks_pairs = false;  ///< The second text of a pair has token type 1.
};

/// The options of a BertNormalizer.
struct BertOptions {
    bool clean_text = true;
    bool handle_chinese_chars = true;
    bool strip_accents = true;
    bool lowercase = true;
};

/// The steps that such a normalizer stands for.
std::vector<Normalizer> bert_normalizers(const BertOptions& options);

}  // namespace reprise::tokenizer
