#include "server/fields/sampling_fields.h"

#include <fmt/format.h>

#include <charconv>
#include <cmath>
#include <limits>
#include <memory>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "chat/json_schema/schema.h"
#include "sampling/gbnf.h"
#include "server/fields/limits.h"

namespace reprise::server {
namespace {

/// Each breaker costs a pass over the vocabulary, and each trigger one over the answer for every token.
constexpr size_t kMaxListLength = 64;

/// Each answer has its own copy of the biases. This is enough to ban most of the largest vocabulary.
constexpr size_t kMaxBiases = 262'144;

/// Front ends list the samplers of every server that they know, so unknown ones are left out.
std::vector<sampling::SamplerType> read_stages(const Field& field) {
    std::vector<sampling::SamplerType> stages;
    const auto add = [&](std::optional<sampling::SamplerType> stage) {
        if (stage) stages.push_back(*stage);
    };
    if (field.is_string()) {
        for (const char letter : read_phrase(field)) add(sampling::sampler_from_letter(letter));
    } else {
        for (const std::string& name : read_phrases(field)) add(sampling::sampler_from_name(name));
    }
    return stages;
}

float read_bias_amount(const Field& field) {
    if (field.is_number()) return field.number();
    if (!field.is_false()) field.refuse("must be a number, or false to ban the token");
    return -std::numeric_limits<float>::infinity();
}

/// The key of an object is an id if it is a number, and else a text.
Tokens tokens_of_key(const std::string& key, const model::Vocabulary& vocabulary) {
    Token token = 0;
    const char* last = std::to_address(key.end());
    const auto [end, error] = std::from_chars(key.data(), last, token);
    return error == std::errc() && end == last ? Tokens{token} : vocabulary.tokenize(key, {.parse = false});
}

std::vector<sampling::LogitBias> read_biases(const Field& field, const model::Vocabulary& vocabulary) {
    std::vector<sampling::LogitBias> biases;
    const auto add = [&](const Tokens& tokens, const Field& amount) {
        if (biases.size() + tokens.size() > kMaxBiases)
            field.refuse(fmt::format("names more than {} tokens: give fewer", kMaxBiases));
        for (const Token token : tokens)
            biases.push_back({.token = token, .amount = read_bias_amount(amount)});
    };
    if (!field.is_array()) {
        for (const auto& [key, amount] : field.members()) {
            if (key.size() > kMaxPhraseBytes)
                field.refuse(fmt::format("has a key of more than {} bytes: shorten it", kMaxPhraseBytes));
            add(tokens_of_key(key, vocabulary), amount);
        }
        return biases;
    }
    for (const Field& entry : field.elements()) {
        // Replies list biases as objects, and clients send them back. In that form a null bias only stands
        // for `ignore_eos`.
        if (entry.is_object() && !entry["bias"] &&
            std::ranges::contains(vocabulary.end_tokens(), read_token(entry["token"], vocabulary)))
            continue;
        const std::vector<Field> pair =
            entry.is_array() ? entry.elements() : std::vector{entry["token"], entry["bias"]};
        if (pair.size() != 2) entry.refuse("must be a pair: a token id or a text, and its bias");
        add(pair[0].is_string() ? vocabulary.tokenize(read_phrase(pair[0]), {.parse = false})
                                : Tokens{read_token(pair[0], vocabulary)},
            pair[1]);
    }
    return biases;
}

void read_trigger(const Field& trigger, const model::Vocabulary& vocabulary, sampling::Grammar& grammar) {
    enum class Type : uint8_t { token, word, pattern, whole_pattern };  // As `llama-server` numbers them.
    switch (static_cast<Type>(trigger["type"].integer(0, 3))) {
        case Type::token:
            grammar.trigger_tokens.push_back(read_token(trigger["token"], vocabulary));
            break;
        case Type::word:
            grammar.trigger_words.push_back(read_phrase(trigger["value"]));
            break;
        case Type::pattern:
            grammar.trigger_patterns.push_back(read_phrase(trigger["value"]));
            break;
        case Type::whole_pattern:
            grammar.trigger_patterns.push_back(fmt::format("^(?:{})$", read_phrase(trigger["value"])));
            break;
    }
}

void read_grammar(const Field& body, const model::Vocabulary& vocabulary, sampling::Grammar& grammar) {
    const Field schema = body["json_schema"];
    if (!body["grammar"].is_blank()) {
        // As in llama-server, a chat may not have both a schema and a grammar. In a completion the grammar
        // wins.
        if (!schema.is_blank() && body["messages"]) schema.refuse("cannot go with `grammar`: give only one");
        // Check the size before the grammar is copied for each answer.
        if (body["grammar"].string().size() > sampling::kMaxGrammarBytes)
            body["grammar"].refuse("is longer than 1 MiB: shorten it");
        grammar = {.text = body["grammar"].string()};
        if (!schema.is_blank()) grammar.relaxed = {{.keyword = "*", .at = "#"}};
    } else if (!schema.is_blank()) {
        grammar = read_schema(schema);
    }
    grammar.lazy = body["grammar_lazy"].boolean_or(false);
    if (!grammar.lazy) return;
    const Field triggers = body["grammar_triggers"];
    if (triggers.is_blank()) triggers.refuse("is empty: a lazy grammar needs at least one");
    for (const Field& trigger : at_most(kMaxListLength, triggers)) read_trigger(trigger, vocabulary, grammar);
}

}  // namespace

sampling::SamplingParams read_sampling(const Field& body, sampling::SamplingParams sampling,
                                       const model::Vocabulary& vocabulary) {
    const float usual_base = sampling.dry_base;
    for (const auto& [name, member, min, max] : sampling::kFloatParams) {
        if (const Field field = body[name]) sampling.*member = field.number(min, max);
    }
    for (const auto& [name, member, min, max] : sampling::kIntegerParams) {
        if (const Field field = body[name]) sampling.*member = static_cast<int32_t>(field.integer(min, max));
    }
    if (sampling.dry_base < 1) sampling.dry_base = usual_base;  // Front ends send 0 for "not set".
    if (const Field field = body["dry_sequence_breakers"])
        sampling.dry_sequence_breakers = read_phrases(field, kMaxListLength);
    if (const Field field = body["samplers"]) sampling.stages = read_stages(field);
    sampling.ignore_eos = body["ignore_eos"].boolean_or(sampling.ignore_eos);
    if (const Field field = body["logit_bias"]) sampling.biases = read_biases(field, vocabulary);
    if (const Field field = body["seed"]) {
        // Clients ask for a random seed with -1, signed or not. OpenAI's seeds have 64 bits.
        const auto seed = static_cast<uint32_t>(field.integer());
        sampling.seed = seed == kRandomSeed ? std::nullopt : std::optional(seed);
    }
    read_grammar(body, vocabulary, sampling.grammar);
    read_reasoning_budget(body["thinking_budget_tokens"], sampling.reasoning);
    read_reasoning_budget(body["reasoning_budget_tokens"], sampling.reasoning);
    if (const Field field = body["reasoning_budget_message"]) sampling.reasoning.message = read_phrase(field);
    return sampling;
}

sampling::Grammar read_schema(const Field& schema) {
    const std::string json = schema.json();
    sampling::Grammar grammar{.is_plain_text = true};
    try {
        grammar.text = json_schema::to_grammar(json, &grammar.relaxed);
    } catch (const Error& mistake) {
        schema.refuse(mistake.what());
    }
    return grammar;
}

void read_reasoning_budget(const Field& tokens, sampling::ReasoningBudget& budget) {
    if (tokens && tokens.integer(-1) >= 0) budget.tokens = static_cast<size_t>(tokens.integer());
}

std::map<Token, std::string> read_preserved_tokens(const Field& body, const model::Vocabulary& vocabulary) {
    std::map<Token, std::string> preserved;
    for (const std::string& text : read_phrases(body["preserved_tokens"])) {
        if (const Tokens tokens = vocabulary.tokenize(text, {}); tokens.size() == 1)
            preserved[tokens.front()] = vocabulary.piece(tokens.front(), /*special=*/true);
    }
    return preserved;
}

Token read_token(const Field& field, const model::Vocabulary& vocabulary) {
    return static_cast<Token>(field.integer(0, static_cast<int64_t>(vocabulary.size()) - 1));
}

Json sampling_json(const sampling::SamplingParams& sampling, TokenSpan end_tokens, JsonWriter& writer) {
    Json fields = {{"seed", sampling.seed.value_or(kRandomSeed)}};
    for (const auto& spec : sampling::kFloatParams) fields[spec.name] = sampling.*spec.member;
    for (const auto& spec : sampling::kIntegerParams) fields[spec.name] = sampling.*spec.member;
    fields["dry_sequence_breakers"] = sampling.dry_sequence_breakers;
    fields["samplers"] = Json::array();
    for (const sampling::SamplerType stage : sampling.stages)
        fields["samplers"].push_back(sampling::name(stage));
    // `llama-server` shows `ignore_eos` as bans of these.
    const TokenSpan ends = sampling.ignore_eos ? end_tokens : TokenSpan();
    const std::span biases = sampling.biases;
    fields["logit_bias"] = writer.array(biases.size() + ends.size(), [biases, ends](size_t index) -> Json {
        if (index >= biases.size()) return {{"bias", nullptr}, {"token", ends[index - biases.size()]}};
        const auto [token, amount] = biases[index];
        return {{"bias", std::isinf(amount) ? Json(false) : Json(amount)}, {"token", token}};
    });
    fields["ignore_eos"] = sampling.ignore_eos;
    fields["grammar"] = sampling.grammar.text;
    fields["grammar_lazy"] = sampling.grammar.lazy;
    return fields;
}

}  // namespace reprise::server
