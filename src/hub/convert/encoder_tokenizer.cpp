#include "hub/convert/encoder_tokenizer.h"

#include <fmt/format.h>

#include <optional>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

#include "base/base64.h"
#include "hub/convert/tokenizer_json.h"
#include "hub/text.h"

namespace reprise::hub {
namespace {

// Values of `tokenizer.ggml.token_type`.
constexpr int32_t kNormal = 1;
constexpr int32_t kControl = 3;
constexpr int32_t kUserDefined = 4;
constexpr int32_t kUnused = 5;

/// A token for each row of the model's embeddings.
class EncoderTokenTable {
public:
    explicit EncoderTokenTable(uint32_t size) : texts_(size), types_(size, kUnused) {}

    void set(uint64_t id, std::string text, const JsonField& where) {
        if (id >= texts_.size())
            where.fail_invalid(fmt::format("below the model's vocab_size, {}", texts_.size()));
        texts_[id] = std::move(text);
        types_[id] = kNormal;
    }

    /// Adds the `added_tokens` of `tokenizer`, and returns the GGUF keys for the whole vocabulary.
    Metadata finish(const JsonField& tokenizer) && {
        for (const JsonField& token : tokenizer["added_tokens"].items()) {
            set(token["id"].count(), token["content"].text(), token["id"]);
            types_[token["id"].count()] = token["special"].flag_or(false) ? kControl : kUserDefined;
        }
        // llama.cpp aborts on two tokens with the same text, and reads texts as C strings.
        std::unordered_set<std::string_view> seen;
        for (size_t id = 0; id < texts_.size(); ++id) {
            std::string& text = texts_[id];
            if (types_[id] == kUnused) text = fmt::format("[PAD{}]", id);
            if (text.empty() || text.contains('\0') || !seen.insert(text).second)
                tokenizer["model"]["vocab"].fail_unsupported(
                    "tokens that differ, are not empty and hold no NUL", "with " + quote(text));
        }
        return {{"tokenizer.ggml.tokens", std::move(texts_)},
                {"tokenizer.ggml.token_type", std::move(types_)}};
    }

private:
    std::vector<std::string> texts_;
    std::vector<int32_t> types_;
};

uint32_t token_id(const JsonField& field, uint32_t size) {
    if (field.count() >= size) field.fail_invalid("the id of a token");
    return static_cast<uint32_t>(field.count());
}

/// The tokens that go before and after every text, and between the two of a pair.
Metadata describe_affixes(const JsonField& processor, uint32_t size) {
    const auto special = [&](const JsonField& piece) {
        const JsonField ids = processor["special_tokens"][piece["SpecialToken"]["id"].text()]["ids"];
        if (ids.items().size() != 1) ids.fail_invalid("one id");
        return token_id(ids.items().front(), size);
    };
    const std::vector<JsonField> single = processor["single"].items();
    if (processor["type"].text_or("") != "TemplateProcessing")
        processor["type"].fail_unsupported("TemplateProcessing");
    if (single.size() != 3 || single[1]["Sequence"].is_null())
        processor["single"].fail_unsupported("one token on each side of the text");
    constexpr size_t kPairWithOneSeparator = 5;
    return {{"tokenizer.ggml.bos_token_id", special(single.front())},
            {"tokenizer.ggml.eos_token_id", special(single.back())},
            {"tokenizer.ggml.seperator_token_id", special(single.back())},  // GGUF misspells it.
            {"tokenizer.ggml.add_bos_token", true},
            {"tokenizer.ggml.add_eos_token", true},
            {"tokenizer.ggml.add_sep_token", processor["pair"].items().size() > kPairWithOneSeparator}};
}

Metadata describe_bert_steps(const JsonField& tokenizer) {
    const JsonField normalizer = tokenizer["normalizer"];
    if (normalizer["type"].text_or("") != "BertNormalizer")
        normalizer["type"].fail_unsupported("BertNormalizer");
    const JsonField splitter = tokenizer["pre_tokenizer"]["type"];
    if (splitter.text_or("") != "BertPreTokenizer") splitter.fail_unsupported("BertPreTokenizer");
    const tokenizer::BertOptions options = bert_options(normalizer);
    if (options.lowercase && options.strip_accents) return {};
    return {{"tokenizer.ggml.normalizer.lowercase", options.lowercase},
            {"tokenizer.ggml.normalizer.strip_accents", options.strip_accents}};
}

Metadata describe_word_piece(const JsonField& tokenizer, uint32_t size) {
    Metadata metadata = describe_bert_steps(tokenizer);
    const JsonField model = tokenizer["model"];
    const std::string prefix = model["continuing_subword_prefix"].text_or("##");
    EncoderTokenTable table(size);
    // llama.cpp marks the pieces that start a word, and not those that continue one.
    for (const auto& [text, id] : model["vocab"].fields()) {
        const bool continues = text.starts_with(prefix) && text != prefix;
        table.set(id.count(), continues ? text.substr(prefix.size()) : "▁" + text, id);
    }
    metadata.merge(std::move(table).finish(tokenizer));
    const uint32_t unknown = token_id(model["vocab"][model["unk_token"].text()], size);
    // llama.cpp's defaults for the last two are the ids in BERT's own vocabulary.
    const auto id_of = [&](const char* text) {
        return model["vocab"][text].is_null() ? unknown : token_id(model["vocab"][text], size);
    };
    metadata.insert({{"tokenizer.ggml.model", std::string("bert")},
                     {"tokenizer.ggml.unknown_token_id", unknown},
                     {"tokenizer.ggml.padding_token_id", id_of("[PAD]")},
                     {"tokenizer.ggml.mask_token_id", id_of("[MASK]")}});
    return metadata;
}

/// The GGUF keys for SentencePiece's normalization: its table of replacements, and its handling of spaces.
Metadata describe_sentencepiece_steps(const JsonField& tokenizer) {
    Metadata metadata;
    std::vector<JsonField> steps = steps_of(tokenizer["normalizer"], "normalizers");
    steps.append_range(steps_of(tokenizer["pre_tokenizer"], "pretokenizers"));
    bool merges_spaces = false;
    bool marks_spaces = false;
    for (const JsonField& step : steps) {
        const std::string type = step["type"].text();
        if (type == "Precompiled") {
            const std::optional<std::string> table = base64::decode(step["precompiled_charsmap"].text());
            if (!table || table->size() <= sizeof(uint32_t))
                step["precompiled_charsmap"].fail_invalid("a table in base64");
            metadata["tokenizer.ggml.precompiled_charsmap"] =
                std::vector<uint8_t>(table->begin(), table->end());
        } else if (type == "Metaspace") {
            marks_spaces = step["replacement"].text() == "▁" && step["add_prefix_space"].flag_or(true) &&
                           step["prepend_scheme"].text_or("always") != "never";
        } else if (type == "WhitespaceSplit" ||
                   (type == "Replace" && step["pattern"]["Regex"].text_or("") == " {2,}")) {
            merges_spaces = true;
        } else if (type != "Strip") {
            step["type"].fail_unsupported("the steps of a converted SentencePiece model");
        }
    }
    if (!marks_spaces)
        tokenizer["pre_tokenizer"].fail_unsupported("a Metaspace that puts ▁ before every word");
    metadata["tokenizer.ggml.add_space_prefix"] = true;
    metadata["tokenizer.ggml.remove_extra_whitespaces"] = merges_spaces;
    return metadata;
}

Metadata describe_unigram(const JsonField& tokenizer, uint32_t size) {
    const JsonField model = tokenizer["model"];
    if (model["byte_fallback"].flag_or(false)) model["byte_fallback"].fail_unsupported("false");
    Metadata metadata = describe_sentencepiece_steps(tokenizer);
    EncoderTokenTable table(size);
    std::vector<float> scores;
    for (const JsonField& entry : model["vocab"].items()) {
        const std::vector<JsonField> parts = entry.items();
        if (parts.size() != 2) entry.fail_invalid("a token and its score");
        table.set(scores.size(), parts[0].text(), entry);
        scores.push_back(static_cast<float>(parts[1].number()));
    }
    scores.resize(size, -1e4F);
    metadata.merge(std::move(table).finish(tokenizer));
    metadata.insert({{"tokenizer.ggml.model", std::string("t5")},
                     {"tokenizer.ggml.scores", std::move(scores)},
                     {"tokenizer.ggml.unknown_token_id", token_id(model["unk_id"], size)}});
    return metadata;
}

}  // namespace

Metadata describe_encoder_tokenizer(const JsonField& tokenizer, uint32_t size) {
    const JsonField model = tokenizer["model"];
    const std::string type = model_type(model);
    if (type != "WordPiece" && type != "Unigram")
        model["type"].fail_unsupported("WordPiece and Unigram in a BERT");
    Metadata metadata =
        type == "WordPiece" ? describe_word_piece(tokenizer, size) : describe_unigram(tokenizer, size);
    metadata.merge(describe_affixes(tokenizer["post_processor"], size));
    return metadata;
}

bool marks_pairs(const JsonField& tokenizer) {
    const JsonField processor = tokenizer["post_processor"];
    const bool is_word_piece = model_type(tokenizer["model"]) == "WordPiece";
    if (processor["pair"].is_null()) return is_word_piece;
    // In the notation of TemplateProcessing, but with the special tokens named by their roles.
    const std::string opening = processor["single"].items().front()["SpecialToken"]["id"].text();
    const std::string closing = processor["single"].items().back()["SpecialToken"]["id"].text();
    std::string form;
    for (const JsonField& item : processor["pair"].items()) {
        const JsonField piece = item["Sequence"].or_else(item["SpecialToken"]);
        std::string name = piece["id"].text();
        if (!item["Sequence"].is_null()) {
            name.insert(0, "$");
        } else if (name == (form.empty() ? opening : closing)) {
            name = form.empty() ? "CLS" : "SEP";
        } else {
            name = quote(name);
        }
        const double type = piece["type_id"].number_or(0);
        append(form, " ", type == 0 ? name : fmt::format("{}:{}", name, type));
    }
    if (form == "CLS $A SEP $B:1 SEP:1") return true;
    if (form == "CLS $A SEP $B SEP" || (!is_word_piece && form == "CLS $A SEP SEP $B SEP")) return false;
    processor["pair"].fail_unsupported("the pairs of BERT, and with Unigram those of RoBERTa", form);
}

}  // namespace reprise::hub
