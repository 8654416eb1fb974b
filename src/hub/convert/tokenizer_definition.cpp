#include "hub/convert/tokenizer_definition.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "hub/convert/tokenizer_json.h"
#include "model/tokenizer/charsmap.h"

namespace reprise::hub {
namespace {

using tokenizer::Definition;
using tokenizer::Metaspace;
using tokenizer::ModelDefinition;
using tokenizer::Normalizer;
using tokenizer::PreTokenizer;

/// The ids of the subword model's tokens, by their text.
using TokenIds = std::unordered_map<std::string, Token>;

Normalizer define_replacement(const JsonField& step) {
    const JsonField pattern = step["pattern"];
    if (pattern["Regex"].text_or("") == " {2,}")
        return {.kind = Normalizer::Kind::replace_spaces, .content = step["content"].text()};
    if (pattern["String"].text_or("").empty())
        pattern["Regex"]
            .or_else(pattern["String"])
            .fail_unsupported(R"(a plain text, or the expression " {2,}")");
    return {.kind = Normalizer::Kind::replace,
            .pattern = pattern["String"].text(),
            .content = step["content"].text()};
}

void add_normalizer(std::vector<Normalizer>& steps, const JsonField& step) {
    const std::string type = step["type"].text();
    if (type == "BertNormalizer") {
        steps.append_range(tokenizer::bert_normalizers(bert_options(step)));
    } else if (type == "NFC") {
        steps.push_back({.kind = Normalizer::Kind::nfc});
    } else if (type == "Prepend") {
        steps.push_back({.kind = Normalizer::Kind::prepend, .content = step["prepend"].text()});
    } else if (type == "Replace") {
        steps.push_back(define_replacement(step));
    } else if (type == "Strip") {
        if (step["strip_left"].flag()) steps.push_back({.kind = Normalizer::Kind::strip_left});
        if (step["strip_right"].flag()) steps.push_back({.kind = Normalizer::Kind::strip_right});
    } else if (type == "Precompiled") {
        const JsonField table = step["precompiled_charsmap"];
        if (!tokenizer::Charsmap::parse(table.text())) table.fail_invalid("a table in base64");
        steps.push_back({.kind = Normalizer::Kind::precompiled, .content = table.text()});
    } else {
        step["type"].fail_unsupported("BertNormalizer, NFC, Prepend, Replace, Strip and Precompiled");
    }
}

Metaspace define_metaspace(const JsonField& step) {
    if (step["replacement"].text() != "▁") step["replacement"].fail_unsupported("▁");
    Metaspace metaspace{.enabled = true, .split = step["split"].flag_or(true)};
    const std::string scheme =
        step["add_prefix_space"].flag_or(true) ? step["prepend_scheme"].text_or("always") : "never";
    if (scheme == "always") {
        metaspace.prepend = Metaspace::Prepend::always;
    } else if (scheme == "first") {
        metaspace.prepend = Metaspace::Prepend::first;
    } else if (scheme != "never") {
        step["prepend_scheme"].fail_unsupported("always, first and never");
    }
    return metaspace;
}

PreTokenizer define_split(const JsonField& step) {
    if (step["behavior"].text() != "Isolated") step["behavior"].fail_unsupported("Isolated");
    if (step["invert"].flag_or(false)) step["invert"].fail_unsupported("false");
    const std::string pattern = step["pattern"]["Regex"].text_or("");
    if (pattern == tiktoken_pattern(kLlama3Digits)) return PreTokenizer::llama3;
    if (pattern == tiktoken_pattern(kQwen2Digits)) return PreTokenizer::qwen2;
    step["pattern"]["Regex"].fail_unsupported("the expressions of Llama 3 and Qwen2");
}

void add_pre_tokenizer(Definition& definition, const JsonField& step) {
    if (definition.metaspace.enabled || definition.model.byte_level)
        step["type"].fail_unsupported("pre-tokenizers that end with their Metaspace or ByteLevel");
    std::vector<PreTokenizer>& steps = definition.pre_tokenizers;
    const std::string type = step["type"].text();
    if (type == "Metaspace") {
        definition.metaspace = define_metaspace(step);
    } else if (type == "ByteLevel") {
        if (step["add_prefix_space"].flag_or(true)) step["add_prefix_space"].fail_unsupported("false");
        if (step["use_regex"].flag_or(true)) steps.push_back(PreTokenizer::gpt2);
        definition.model.byte_level = true;
    } else if (type == "Split") {
        steps.push_back(define_split(step));
    } else if (type == "Digits") {
        if (!step["individual_digits"].flag_or(false)) step["individual_digits"].fail_unsupported("true");
        steps.push_back(PreTokenizer::digits);
    } else if (type == "WhitespaceSplit") {
        steps.push_back(PreTokenizer::whitespace);
    } else if (type == "BertPreTokenizer") {
        steps.push_back(PreTokenizer::bert);
    } else {
        step["type"].fail_unsupported(
            "Metaspace, ByteLevel, Split, Digits, WhitespaceSplit and BertPreTokenizer");
    }
}

/// Parses a score as `tokenizers` does: its digits as an integer, divided by a power of ten. That can differ
/// from the correctly rounded value in the last bit, which breaks the tie between two orders of the same
/// tokens in a word such as "0000".
double read_score(const JsonField& score) {
    // The result is stored, so it relies on the spelling that the standard fixes, and not on fmt's.
    std::array<char, 32> buffer{};
    char* const first = buffer.data();
    const std::string printed(first,
                              std::to_chars(first, first + buffer.size(), std::abs(score.number())).ptr);
    const size_t exponent_at = std::min(printed.find('e'), printed.size());
    std::string digits = printed.substr(0, exponent_at);
    int exponent = exponent_at < printed.size() ? std::stoi(printed.substr(exponent_at + 1)) : 0;
    if (const size_t point = digits.find('.'); point != std::string::npos) {
        digits.erase(point, 1);
        exponent -= static_cast<int>(digits.size() - point);
    }
    if (exponent >= 0) return score.number();
    return std::copysign(static_cast<double>(std::stoull(digits)) / std::pow(10.0, -exponent),
                         score.number());
}

TokenIds read_vocabulary(ModelDefinition& model, const JsonField& vocab) {
    TokenIds ids;
    const auto add = [&](const std::string& text, uint64_t id, const JsonField& where) {
        if (id >= model.vocabulary.size())
            where.fail_invalid(fmt::format("below the model's vocab_size, {}", model.vocabulary.size()));
        if (!model.vocabulary[id].empty()) where.fail_invalid("an id of its own");
        model.vocabulary[id] = text;
        ids[text] = static_cast<Token>(id);
    };
    if (model.kind != ModelDefinition::Kind::unigram) {
        for (const auto& [text, id] : vocab.fields()) add(text, id.count(), id);
        return ids;
    }
    for (const JsonField& entry : vocab.items()) {
        const std::vector<JsonField> parts = entry.items();
        if (parts.size() != 2) entry.fail_invalid("a token and its score");
        add(parts[0].text(), model.scores.size(), entry);
        model.scores.push_back(read_score(parts[1]));
    }
    return ids;
}

Token require_token(const TokenIds& ids, const std::string& text, const JsonField& where) {
    const auto found = ids.find(text);
    if (found == ids.end())
        where.fail_invalid("made of tokens of the vocabulary, which lacks " + quote(text));
    return found->second;
}

void define_bpe(ModelDefinition& model, const JsonField& json, const TokenIds& ids) {
    for (const JsonField& merge : json["merges"].items()) {
        const auto [left, right] = parse_merge(merge);
        model.merges.push_back({require_token(ids, left, merge), require_token(ids, right, merge),
                                require_token(ids, left + right, merge)});
    }
    for (int byte = 0; byte < 256 && json["byte_fallback"].flag_or(false); ++byte) {
        if (const auto found = ids.find(fmt::format("<0x{:02X}>", byte)); found != ids.end())
            model.byte_fallback.push_back(found->second);
    }
    if (!model.byte_fallback.empty() && model.byte_fallback.size() < 256)
        json["byte_fallback"].fail_unsupported("a token for every byte", "true, with tokens for some bytes");
    if (const auto found = ids.find(json["unk_token"].text_or("")); found != ids.end())
        model.unknown = found->second;
    model.ignore_merges = json["ignore_merges"].flag_or(false);
    model.fuse_unknown = json["fuse_unk"].flag_or(false);
}

TokenIds define_model(ModelDefinition& model, const JsonField& json) {
    const std::string type = model_type(json);
    if (type == "Unigram") {
        model.kind = ModelDefinition::Kind::unigram;
    } else if (type == "WordPiece") {
        model.kind = ModelDefinition::Kind::word_piece;
    } else if (type != "BPE") {
        json["type"].fail_unsupported("BPE, WordPiece and Unigram");
    }
    TokenIds ids = read_vocabulary(model, json["vocab"]);
    if (model.kind == ModelDefinition::Kind::bpe) {
        define_bpe(model, json, ids);
    } else if (model.kind == ModelDefinition::Kind::word_piece) {
        model.unknown = require_token(ids, json["unk_token"].text(), json["unk_token"]);
        model.continuing_prefix = json["continuing_subword_prefix"].text_or(model.continuing_prefix);
        if (const JsonField most = json["max_input_chars_per_word"]; !most.is_null())
            model.max_word_characters = most.count();
    } else {
        if (json["unk_id"].count() >= model.scores.size()) json["unk_id"].fail_invalid("the id of a token");
        model.unknown = static_cast<Token>(json["unk_id"].count());
    }
    return ids;
}

void add_added_token(Definition& definition, uint64_t id, const JsonField& token) {
    // Often a padding token: the model can neither read nor write it.
    if (id >= definition.model.vocabulary.size()) return;
    const bool is_special = token["special"].flag_or(false);
    definition.added_tokens.push_back({.id = static_cast<Token>(id),
                                       .content = token["content"].text(),
                                       .special = is_special,
                                       .normalized = token["normalized"].flag_or(!is_special),
                                       .lstrip = token["lstrip"].flag_or(false),
                                       .rstrip = token["rstrip"].flag_or(false),
                                       .single_word = token["single_word"].flag_or(false)});
}

}  // namespace

Definition define_tokenizer(const JsonField& tokenizer, uint32_t size) {
    Definition definition;
    for (const JsonField& step : steps_of(tokenizer["normalizer"], "normalizers"))
        add_normalizer(definition.normalizers, step);
    for (const JsonField& step : steps_of(tokenizer["pre_tokenizer"], "pretokenizers"))
        add_pre_tokenizer(definition, step);
    definition.model.vocabulary.resize(size);
    TokenIds ids = define_model(definition.model, tokenizer["model"]);
    for (const JsonField& token : tokenizer["added_tokens"].items()) {
        // `tokenizers` numbers added tokens itself. Where the file disagrees, either might be what the model
        // learnt.
        const Token id =
            ids.try_emplace(token["content"].text(), static_cast<Token>(ids.size())).first->second;
        if (std::cmp_not_equal(token["id"].count(), id) && std::cmp_less(id, size))
            token["id"].fail_unsupported(fmt::format("the id that follows from the vocabulary, {}", id));
        add_added_token(definition, token["id"].count(), token);
    }
    return definition;
}

void add_configured_tokens(Definition& definition, const JsonField& settings) {
    std::unordered_set<std::string> known;
    for (const tokenizer::AddedToken& token : definition.added_tokens) known.insert(token.content);
    for (const auto& [key, token] : settings["added_tokens_decoder"].fields()) {
        uint64_t id = definition.model.vocabulary.size();
        std::from_chars(std::to_address(key.begin()), std::to_address(key.end()), id);
        if (!known.contains(token["content"].text())) add_added_token(definition, id, token);
    }
}

}  // namespace reprise::hub
