#include "hub/convert/tokenizer_json.h"

#include <fmt/format.h>

#include <ranges>

namespace reprise::hub {

std::vector<JsonField> steps_of(const JsonField& stage, std::string_view list_key) {
    if (stage.is_null()) return {};
    return stage["type"].text() == "Sequence" ? stage[list_key].items() : std::vector{stage};
}

std::string model_type(const JsonField& model) {
    if (!model["merges"].is_null()) return model["type"].text_or("BPE");
    return model["type"].text_or(model["vocab"].is_array() ? "Unigram" : "WordPiece");
}

std::pair<std::string, std::string> parse_merge(const JsonField& merge) {
    std::vector<std::string> pair;
    if (merge.is_text()) {
        pair = std::views::split(merge.text(), ' ') | std::ranges::to<std::vector<std::string>>();
    } else {
        for (const JsonField& part : merge.items()) pair.push_back(part.text());
    }
    if (pair.size() != 2 || pair[0].contains(' ') || pair[1].contains(' ')) merge.fail_invalid("two tokens");
    return {std::move(pair[0]), std::move(pair[1])};
}

tokenizer::BertOptions bert_options(const JsonField& normalizer) {
    const bool lowercase = normalizer["lowercase"].flag_or(true);
    return {.clean_text = normalizer["clean_text"].flag_or(true),
            .handle_chinese_chars = normalizer["handle_chinese_chars"].flag_or(true),
            .strip_accents = normalizer["strip_accents"].flag_or(lowercase),
            .lowercase = lowercase};
}

std::string tiktoken_pattern(std::string_view digits) {
    return fmt::format(
        R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|{}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|)"
        R"(\s*[\r\n]+|\s+(?!\S)|\s+)",
        digits);
}

}  // namespace reprise::hub
