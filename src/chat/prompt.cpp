#include "chat/prompt.h"

#include <algorithm>
#include <ranges>
#include <string_view>
#include <utility>

namespace reprise::chat {
namespace {

using tokenizer::Encoding;

/// Counts the bytes that are not white space. Tokenizers add and strip white space, so only these bytes can
/// align tokens with the text.
size_t visible_bytes(std::string_view text) {
    return static_cast<size_t>(
        std::ranges::count_if(text, [](char byte) { return !kWhiteSpace.contains(byte); }));
}

/// Converts byte offsets to token positions, by walking a text and its tokens together. It only moves
/// forward.
class Alignment {
public:
    Alignment(const model::Vocabulary& vocabulary, std::string_view text, const Encoding& encoding)
        : vocabulary_(vocabulary), text_(text), tokens_(encoding.tokens), offsets_(encoding.offsets) {
        if (!tokens_.empty() && tokens_[0] == vocabulary.bos() && !text.starts_with(piece(0))) count_ = 1;
        if (count_ < offsets_.size()) visible_in_tokens_ = visible_bytes(text.substr(0, offsets_[count_]));
    }

    /// The smallest number of tokens that covers the text up to byte `end`.
    size_t tokens_to(size_t end) {
        end = std::max(end, bytes_);
        visible_in_text_ += visible_bytes(text_.substr(bytes_, end - bytes_));
        bytes_ = end;
        while (visible_in_tokens_ < visible_in_text_ && count_ < tokens_.size())
            visible_in_tokens_ += visible_bytes_of_token(count_++);
        return count_;
    }

    /// The position of the first token that has visible text at or after byte `begin`.
    size_t tokens_before_next(size_t begin) {
        tokens_to(begin);
        while (count_ < tokens_.size() && visible_bytes(piece(count_)) == 0)
            visible_in_tokens_ += visible_bytes_of_token(count_++);
        return count_;
    }

private:
    [[nodiscard]] std::string piece(size_t index) const {
        return vocabulary_.piece(tokens_[index], /*special=*/true);
    }

    /// A tokenizer that gives offsets may have normalized or dropped text, so its pieces need not spell the
    /// text.
    [[nodiscard]] size_t visible_bytes_of_token(size_t index) const {
        if (offsets_.empty()) return visible_bytes(piece(index));
        const size_t end = index + 1 < offsets_.size() ? offsets_[index + 1] : text_.size();
        return visible_bytes(text_.substr(offsets_[index], end - offsets_[index]));
    }

    const model::Vocabulary& vocabulary_;
    std::string_view text_;
    TokenSpan tokens_;
    std::span<const uint32_t> offsets_;
    size_t bytes_ = 0;  ///< Walked so far.
    size_t count_ = 0;  ///< Tokens walked so far.
    size_t visible_in_text_ = 0;
    size_t visible_in_tokens_ = 0;
};

/// No token merges across a control token, so a message starts after the last control token in the gap before
/// it. If there is none, it starts at the beginning of the gap, as far from its own text as possible.
std::vector<size_t> message_starts(const model::Vocabulary& vocabulary, const Rendering& rendering,
                                   const Encoding& encoding) {
    const TokenSpan tokens = encoding.tokens;
    std::vector<size_t> starts;
    Alignment alignment(vocabulary, rendering.text, encoding);
    for (const model::TextRange& gap : rendering.gaps) {
        if (&gap == &rendering.gaps.back() && rendering.answer_start) {
            // The next turn may lack any part of the generation prompt, as templates drop reasoning.
            starts.push_back(alignment.tokens_before_next(*rendering.answer_start));
            break;
        }
        size_t start = alignment.tokens_to(gap.begin);
        // A request cannot resume after its last token.
        const size_t end = std::min(alignment.tokens_to(gap.end), tokens.size() - 1);
        for (size_t at = start; at < end; ++at) {
            if (vocabulary.is_control(tokens[at])) start = at + 1;
        }
        starts.push_back(start);
    }
    std::erase_if(starts, [&](size_t start) { return start >= tokens.size(); });
    return starts;
}

/// Finds the documents and messages of `rendering` among its tokens.
Prompt align(const model::Vocabulary& vocabulary, const Rendering& rendering, Encoding encoding) {
    Prompt prompt;
    if (encoding.tokens.empty()) return prompt;
    Alignment of_documents(vocabulary, rendering.text, encoding);
    for (const auto& [id, end, begin, digest] : rendering.documents) {
        const size_t first = of_documents.tokens_to(begin);
        prompt.documents.push_back(
            {.id = id, .end = of_documents.tokens_to(end), .begin = first, .digest = digest});
    }

    std::vector<size_t>& starts = prompt.message_starts;
    starts = message_starts(vocabulary, rendering, encoding);
    const size_t answer = starts.empty() ? 0 : starts.back();
    Alignment of_breakpoints(vocabulary, rendering.text, encoding);
    for (const size_t end : rendering.breakpoints) {
        // The last token may merge with whatever follows in the next prompt.
        starts.push_back(std::min(std::max(of_breakpoints.tokens_to(end), 1UZ) - 1, answer));
    }
    std::ranges::sort(starts);
    starts.erase(std::ranges::unique(starts).begin(), starts.end());
    if (rendering.loop_start)
        prompt.loop_start =
            Alignment(vocabulary, rendering.text, encoding).tokens_before_next(*rendering.loop_start);
    prompt.tokens = std::move(encoding.tokens);
    return prompt;
}

/// Tokenizes one range of the text on its own, and appends the result. Only the first range gets a BOS token.
void encode_range(const model::Vocabulary& vocabulary, const Rendering& rendering, model::TextRange range,
                  bool is_first, Encoding& whole) {
    std::vector<model::TextRange> literals;
    for (auto literal = std::ranges::upper_bound(rendering.literals, range.begin, {}, &model::TextRange::end);
         literal != rendering.literals.end() && literal->begin < range.end; ++literal) {
        literals.push_back({.begin = std::max(literal->begin, range.begin) - range.begin,
                            .end = std::min(literal->end, range.end) - range.begin});
    }
    const Encoding part = vocabulary.encode_prompt(range.of(rendering.text), literals);
    const auto past_opening = std::views::drop(is_first ? 0 : std::ssize(vocabulary.tokenize_prompt("", {})));
    whole.tokens.append_range(part.tokens | past_opening);
    for (const uint32_t offset : part.offsets | past_opening)
        whole.offsets.push_back(static_cast<uint32_t>(range.begin + offset));
}

/// Inserts each image's tokens at its position in `places`, and shifts the later positions.
void insert_images(Prompt& prompt, std::span<const PlacedImage> images, std::span<const size_t> places) {
    const Tokens text = std::exchange(prompt.tokens, {});
    std::vector<size_t> added{0};  // Tokens added by the images before each image.
    size_t done = 0;
    for (const auto& [placed, place] : std::views::zip(images, places)) {
        prompt.tokens.append_range(TokenSpan(text).first(place).subspan(std::exchange(done, place)));
        prompt.tokens.append_range(prompt.images.emplace_back(placed.image)->tokens);
        added.push_back(prompt.tokens.size() - place);
    }
    prompt.tokens.append_range(TokenSpan(text).subspan(done));
    const auto move_on = [&](size_t& position) {
        position += added[std::ranges::lower_bound(places, position) - places.begin()];
    };
    for (DocumentEnd& document : prompt.documents) {
        move_on(document.begin);
        move_on(document.end);
    }
    for (size_t& start : prompt.message_starts) move_on(start);
    if (prompt.loop_start) move_on(*prompt.loop_start);
}

}  // namespace

Prompt tokenize(const model::Vocabulary& vocabulary, const Rendering& rendering) {
    if (rendering.images.empty())
        return align(vocabulary, rendering, vocabulary.encode_prompt(rendering.text, rendering.literals));

    // The texts between images are tokenized separately, and aligned with a copy of the prompt in which the
    // image placeholders are spaces.
    Rendering blanked = rendering;
    Encoding encoding;
    std::vector<size_t> places;
    size_t begin = 0;
    for (const auto& [range, image] : rendering.images) {
        encode_range(vocabulary, rendering, {begin, range.begin}, places.empty(), encoding);
        places.push_back(encoding.tokens.size());
        std::fill_n(&blanked.text[range.begin], range.end - range.begin, ' ');
        begin = range.end;
    }
    encode_range(vocabulary, rendering, {begin, rendering.text.size()}, /*is_first=*/false, encoding);
    Prompt prompt = align(vocabulary, blanked, std::move(encoding));
    insert_images(prompt, rendering.images, places);
    return prompt;
}

}  // namespace reprise::chat
