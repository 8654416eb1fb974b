#include "server/anthropic/citations.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <ranges>
#include <utility>

#include "server/attribution_json.h"

namespace reprise::server {
namespace {

/// A citation of content blocks is of whole ones.
Json block_location(const app::Excerpt& quote, const CitedBlock& block) {
    const auto child = std::ranges::upper_bound(block.children, quote.range.begin, {}, &app::TextRange::end);
    const auto index = child - block.children.begin();
    return {{"cited_text", child->of(quote.source->text)},
            {"start_block_index", index},
            {"end_block_index", index + 1}};
}

Json text_location(const app::Excerpt& quote) {
    const app::Source& source = *quote.source;
    if (const std::optional<size_t> first = quote.page()) {
        const size_t last = documents::page_at(source.info, quote.range.end - 1).value_or(*first);
        return {{"type", "page_location"},
                {"cited_text", quote.text()},
                {"start_page_number", *first},
                {"end_page_number", last + 1}};
    }
    return {{"type", "char_location"},
            {"cited_text", quote.text()},
            {"start_char_index", code_point_at(source.text, quote.range.begin)},
            {"end_char_index", code_point_at(source.text, quote.range.end)}};
}

Json location_json(const app::Excerpt& quote, const CitedBlock& block) {
    const Json title = block.title ? Json(*block.title) : Json();
    Json location =
        block.kind == CitedBlock::Kind::text ? text_location(quote) : block_location(quote, block);
    if (block.kind == CitedBlock::Kind::search_result) {
        location.update({{"type", "search_result_location"},
                         {"search_result_index", block.index},
                         {"source", block.origin},
                         {"title", title}});
        return location;
    }
    if (block.kind == CitedBlock::Kind::content) location["type"] = "content_block_location";
    location.update({{"document_index", block.index},
                     {"document_title", title},
                     {"file_id", quote.source->is_stored() ? Json(quote.source->info.id) : Json()}});
    return location;
}

/// A quick test that spares most words the search for sentences.
bool may_have_ended(std::string_view text) {
    constexpr size_t kRecentBytes = 32;
    return std::ranges::any_of(text.substr(text.size() - std::min(text.size(), kRecentBytes)), [](char byte) {
        return std::string_view(".!?\n").contains(byte) || static_cast<uint8_t>(byte) >= 0x80;
    });
}

}  // namespace

std::vector<CitedSentences::Sentence> CitedSentences::read(std::string_view text) {
    std::vector<Sentence> sentences;
    for (const char byte : text) {
        // The end of a sentence shows in the word after it, which ends at a space or, in Chinese, anywhere.
        const bool may_end_word = chat::kWhiteSpace.contains(byte) || static_cast<uint8_t>(byte) >= 0xE0;
        if (may_end_word && !is_one_piece_ && may_have_ended(pending_)) take_whole(sentences);
        pending_ += byte;
    }
    return sentences;
}

std::vector<CitedSentences::Sentence> CitedSentences::finish() {
    std::vector<Sentence> sentences;
    if (!is_one_piece_) take_whole(sentences);
    if (!pending_.empty()) sentences.push_back(cite(std::exchange(pending_, {})));
    is_plain_block_open_ = false;
    return sentences;
}

/// Takes all of the pending sentences but the last.
void CitedSentences::take_whole(std::vector<Sentence>& sentences) {
    const std::vector<app::TextRange> ranges = app::cut_sentences(pending_);
    for (const app::TextRange range : std::span(ranges).first(ranges.size() - 1))
        sentences.push_back(cite(range.of(pending_)));
    pending_.erase(0, ranges.back().begin);
}

CitedSentences::Sentence CitedSentences::cite(std::string_view text) {
    Sentence sentence{.text = std::string(text)};
    for (const app::Citation& citation : attribution_.cite(text)) {
        Json location = location_json(citation.quote, attribution_.blocks.at(citation.quote.source));
        if (!std::ranges::contains(sentence.citations, location))
            sentence.citations.push_back(std::move(location));
    }
    const bool is_plain = sentence.citations.empty();
    sentence.starts_block = !(std::exchange(is_plain_block_open_, is_plain) && is_plain);
    return sentence;
}

}  // namespace reprise::server
