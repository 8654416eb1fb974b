#include "hub/convert/tokenizer.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "hub/convert/token_table.h"
#include "hub/convert/tokenizer_definition.h"
#include "hub/convert/tokenizer_json.h"
#include "hub/convert/tokenizer_kind.h"

namespace reprise::hub {
namespace {

/// The special tokens that are added before and after every text.
struct Affixes {
    std::optional<uint32_t> before, after;
};

Affixes parse_template(const JsonField& processor, const TokenTable& table) {
    Affixes affixes;
    std::optional<uint32_t>* slot = &affixes.before;
    for (const JsonField& piece : processor["single"].items()) {
        if (!piece["Sequence"].is_null()) {
            slot = &affixes.after;
            continue;
        }
        if (*slot) processor["single"].fail_unsupported("one token on each side of the text", "longer");
        const JsonField name = piece["SpecialToken"]["id"];
        *slot = table.find(name.text());
        if (!*slot) name.fail_invalid("a token of the model");
        const JsonField ids = processor["special_tokens"][name.text()]["ids"];
        if (!ids.is_null() && (ids.items().size() != 1 || ids.items().front().count() != *slot))
            ids.fail_unsupported("the one id of the token of that name");
    }
    return affixes;
}

/// Nothing if tokenizer.json does not say.
std::optional<Affixes> parse_affixes(const JsonField& stage, const TokenTable& table) {
    std::optional<Affixes> affixes;
    for (const JsonField& step : steps_of(stage, "processors")) {
        if (step["type"].text() == "ByteLevel") continue;  // It only moves offsets.
        if (step["type"].text() != "TemplateProcessing" || affixes)
            step["type"].fail_unsupported("one TemplateProcessing");
        affixes = parse_template(step, table);
    }
    return affixes;
}

/// The ids in a field such as `eos_token_id`, which holds one, several or none. Some write -1 for none.
std::vector<uint32_t> parse_ids(const JsonField& field, uint32_t size) {
    std::vector<uint32_t> ids;
    const auto add = [&](const JsonField& id) {
        if (id.number_or(-1) >= 0 && id.count() < size) ids.push_back(static_cast<uint32_t>(id.count()));
    };
    if (field.is_array()) {
        std::ranges::for_each(field.items(), add);
    } else {
        add(field);
    }
    return ids;
}

/// The tokens that play `role` ("bos", "eos", ...) in any of the files, the tokenizer's own first.
std::vector<uint32_t> special_ids(const std::string& role, const TokenizerFiles& files,
                                  const TokenTable& table, uint32_t size) {
    std::vector<uint32_t> ids;
    const JsonField token = files.settings[role + "_token"].or_else(files.special_tokens[role + "_token"]);
    if (const auto id = table.find(token.is_text() ? token.text() : token["content"].text_or(""))) {
        ids.push_back(*id);
    }
    for (const JsonField* file : {&files.generation, &files.config}) {
        for (const uint32_t id : parse_ids((*file)[role + "_token_id"], size)) {
            if (!std::ranges::contains(ids, id)) ids.push_back(id);
        }
    }
    return ids;
}

/// Returns the end tokens that are left over, since GGUF has keys for only three.
Tokens add_special_tokens(Metadata& metadata, const TokenizerFiles& files, const TokenTable& table,
                          uint32_t size) {
    const auto set = [&](std::string_view name, uint32_t id) {
        metadata[fmt::format("tokenizer.ggml.{}_token_id", name)] = id;
    };
    std::vector<uint32_t> starts = special_ids("bos", files, table, size);
    std::vector<uint32_t> ends = special_ids("eos", files, table, size);
    const std::optional<Affixes> affixes = parse_affixes(files.tokenizer["post_processor"], table);
    if (affixes && affixes->before) starts = {*affixes->before};
    if (affixes && affixes->after) {
        std::erase(ends, *affixes->after);
        ends.insert(ends.begin(), *affixes->after);
    }
    const bool adds_start =
        affixes ? affixes->before.has_value() : files.settings["add_bos_token"].flag_or(false);
    const bool adds_end =
        affixes ? affixes->after.has_value() : files.settings["add_eos_token"].flag_or(false);
    metadata["tokenizer.ggml.add_bos_token"] = adds_start && !starts.empty();
    metadata["tokenizer.ggml.add_eos_token"] = adds_end;

    // Without BOS and EOS ids, llama.cpp would use its defaults, which are ordinary tokens in this
    // vocabulary.
    if (ends.empty()) files.config["eos_token_id"].fail_invalid("the id of a token");
    set("bos", starts.empty() ? ends.front() : starts.front());

    constexpr std::array kEnds{"eos", "eot", "eom"};
    for (size_t i = 0; i < std::min(ends.size(), kEnds.size()); ++i) set(kEnds.at(i), ends[i]);
    if (const auto ids = special_ids("unk", files, table, size); !ids.empty()) set("unknown", ids.front());
    if (const auto ids = special_ids("pad", files, table, size); !ids.empty()) set("padding", ids.front());
    return {std::from_range, ends | std::views::drop(kEnds.size())};
}

void add_chat_templates(Metadata& metadata, const TokenizerFiles& files) {
    const std::string key = "tokenizer.chat_template";
    const JsonField field = files.settings["chat_template"];
    if (field.is_text()) {
        metadata[key] = field.text();
    } else {
        for (const JsonField& named : field.items()) {
            const std::string name = named["name"].text();
            metadata[name == "default" ? key : fmt::format("{}.{}", key, name)] = named["template"].text();
        }
    }
    if (!files.chat_template.empty()) metadata[key] = files.chat_template;
}

}  // namespace

ImportedTokenizer import_tokenizer(const TokenizerFiles& files, uint32_t size) {
    const TokenizerKind kind = recognise_tokenizer(files.tokenizer);
    const TokenTable table(files.tokenizer, files.settings, kind, size);
    Metadata metadata{{"tokenizer.ggml.model", std::string(kind.is_byte_level ? "gpt2" : "llama")},
                      {"tokenizer.ggml.pre", std::string(kind.pre_tokenizer)},
                      {"tokenizer.ggml.add_space_prefix", kind.adds_space}};
    table.add_to(metadata);
    Tokens end_tokens = add_special_tokens(metadata, files, table, size);
    add_chat_templates(metadata, files);

    tokenizer::Definition definition = define_tokenizer(files.tokenizer, size);
    add_configured_tokens(definition, files.settings);
    definition.end_tokens = std::move(end_tokens);
    return {.metadata = std::move(metadata), .definition = std::move(definition)};
}

}  // namespace reprise::hub
