#include "hub/convert/tokenizer_kind.h"

#include <fmt/format.h>

#include <array>
#include <string>

#include "hub/convert/tokenizer_json.h"
#include "hub/text.h"

namespace reprise::hub {
namespace {

/// What describe_steps() gives for tiktoken's pre-tokenizer, with `digits` as the pattern for numbers.
std::string tiktoken_steps(std::string_view digits) {
    return fmt::format("Split({}) ByteLevel", quote(tiktoken_pattern(digits)));
}

/// One step of a normalizer or pre-tokenizer, with every setting that changes its result.
std::string describe_step(const JsonField& step) {
    const std::string type = step["type"].text();
    std::string settings;
    const auto note = [&](bool applies, std::string_view setting) {
        if (applies) append(settings, ", ", setting);
    };
    if (type == "ByteLevel") {
        note(step["use_regex"].flag_or(true), "use_regex");
        note(step["add_prefix_space"].flag_or(true), "add_prefix_space");
    } else if (type == "Digits") {
        note(step["individual_digits"].flag_or(false), "individual_digits");
    } else if (type == "Split") {
        note(true, quote(step["pattern"]["Regex"].or_else(step["pattern"]["String"]).text()));
        note(step["pattern"]["Regex"].is_null(), "literal");
        note(step["behavior"].text() != "Isolated", quote(step["behavior"].text()));
        note(step["invert"].flag_or(false), "invert");
    } else if (type == "Metaspace") {
        note(true, quote(step["replacement"].text()));
        note(step["prepend_scheme"].text_or("always") != "never" && step["add_prefix_space"].flag_or(true),
             "prepend");
        note(step["split"].flag_or(true), "split");
    } else if (type == "Prepend") {
        note(true, quote(step["prepend"].text()));
    } else if (type == "Replace") {
        note(true, quote(step["pattern"]["String"].or_else(step["pattern"]["Regex"]).text()));
        note(true, quote(step["content"].text()));
    }
    return settings.empty() ? type : fmt::format("{}({})", type, settings);
}

std::string describe_steps(const JsonField& stage, std::string_view list_key) {
    std::string steps;
    for (const JsonField& step : steps_of(stage, list_key)) append(steps, " ", describe_step(step));
    return steps;
}

TokenizerKind recognise_byte_level(const JsonField& tokenizer, const std::string& normalizer,
                                   const std::string& steps) {
    if (!normalizer.empty() && normalizer != "NFC") {
        tokenizer["normalizer"].fail_unsupported("NFC, or none, in a byte-level tokenizer", normalizer);
    }
    struct Known {
        std::string_view name;
        std::string steps;
        bool ignores_merges;
    };
    const std::array<Known, 5> known{{
        {"gpt-2", "ByteLevel(use_regex)", false},
        {"smollm", "Digits(individual_digits) ByteLevel(use_regex)", false},
        {"llama-bpe", tiktoken_steps(kLlama3Digits), true},
        {"smaug-bpe", tiktoken_steps(kLlama3Digits), false},
        {"qwen2", tiktoken_steps(kQwen2Digits), false},
    }};
    const bool ignores_merges = tokenizer["model"]["ignore_merges"].flag_or(false);
    for (const Known& kind : known) {
        if (kind.steps == steps && kind.ignores_merges == ignores_merges) {
            return {.is_byte_level = true, .pre_tokenizer = kind.name};
        }
    }
    tokenizer["pre_tokenizer"].fail_unsupported("those of GPT-2, SmolLM, Llama 3 and Qwen2",
                                                steps + (ignores_merges ? " with ignore_merges" : ""));
}

TokenizerKind recognise_sentencepiece(const JsonField& tokenizer, const std::string& normalizer,
                                      const std::string& pre_tokenizer) {
    if (tokenizer["model"]["ignore_merges"].flag_or(false)) {
        tokenizer["model"]["ignore_merges"].fail_unsupported("false beside byte_fallback");
    }
    std::string steps = normalizer;
    if (!pre_tokenizer.empty()) append(steps, " ", pre_tokenizer);
    const bool adds_space =
        steps == R"(Prepend("▁") Replace(" ", "▁"))" || steps == R"(Metaspace("▁", prepend))";
    if (!adds_space && steps != R"(Replace(" ", "▁"))" && steps != R"(Metaspace("▁"))") {
        tokenizer[normalizer.empty() ? "pre_tokenizer" : "normalizer"].fail_unsupported(
            "Llama 2's handling of spaces beside byte_fallback", steps);
    }
    return {.pre_tokenizer = "default", .adds_space = adds_space};
}

}  // namespace

TokenizerKind recognise_tokenizer(const JsonField& tokenizer) {
    const JsonField model = tokenizer["model"];
    if (model_type(model) != "BPE") model["type"].fail_unsupported("BPE");
    if (model["dropout"].number_or(0) != 0) model["dropout"].fail_unsupported("none");
    for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
        if (!model[key].text_or("").empty()) model[key].fail_unsupported("none");
    }
    const std::string normalizer = describe_steps(tokenizer["normalizer"], "normalizers");
    const std::string pre_tokenizer = describe_steps(tokenizer["pre_tokenizer"], "pretokenizers");
    return model["byte_fallback"].flag_or(false) && !pre_tokenizer.contains("ByteLevel")
               ? recognise_sentencepiece(tokenizer, normalizer, pre_tokenizer)
               : recognise_byte_level(tokenizer, normalizer, pre_tokenizer);
}

}  // namespace reprise::hub
