#include "app/slot_images.h"

#include <algorithm>
#include <cassert>

#include "scheduler/vision/image_spans.h"

namespace reprise::app {
namespace {

bool has_stray_rows(TokenSpan tokens, std::span<const model::ImageRef> images) {
    const scheduler::ImageSpans spans(tokens, images);
    for (size_t at = 0; at < tokens.size(); ++at) {
        if (model::is_image_row(tokens[at]) && !spans.covers(at)) return true;
    }
    return false;
}

/// The first id of an image is the same however it is tiled.
const model::Image* image_starting_with(Token id, std::span<const model::ImageRef> images) {
    const auto found =
        std::ranges::find(images, id, [](const model::ImageRef& image) { return image->ids(0).front(); });
    return found == images.end() ? nullptr : found->get();
}

/// How many of `tokens`, which start with `image`, reach up to its last row.
size_t stored_length(TokenSpan tokens, const model::Image& image, std::span<const model::ImageRef> images) {
    size_t length = 0;
    while (length < tokens.size() && std::ranges::contains(image.ids(0), tokens[length])) ++length;
    for (size_t at = length; at < tokens.size() && image_starting_with(tokens[at], images) == nullptr; ++at) {
        if (model::is_image_row(tokens[at])) length = at + 1;
    }
    return length;
}

void replace_tokens(SlotFile& file, size_t begin, size_t count, TokenSpan replacement) {
    Tokens& tokens = file.snapshot.tokens;
    const auto first = tokens.begin() + static_cast<ptrdiff_t>(begin);
    tokens.insert_range(tokens.erase(first, first + static_cast<ptrdiff_t>(count)), replacement);
    const auto move = [&](auto& position) {
        if (position > begin)
            position = std::max<size_t>(position, begin + count) - count + replacement.size();
    };
    move(file.prompt_length);
    for (DocumentSpan& span : file.snapshot.documents) {
        move(span.begin);
        move(span.end);
    }
}

}  // namespace

void retile_images(SlotFile& file, std::span<const model::ImageRef> images) {
    assert(!file.has_state);
    const Tokens& tokens = file.snapshot.tokens;
    if (!has_stray_rows(tokens, images)) return;
    for (size_t at = 0; at < tokens.size();) {
        const model::Image* image = image_starting_with(tokens[at], images);
        if (image == nullptr) {
            ++at;
            continue;
        }
        const size_t first = image->tiles.front().begin;
        const TokenSpan tiles =
            TokenSpan(image->tokens)
                .subspan(first, image->tiles.back().begin + image->tiles.back().size - first);
        replace_tokens(file, at, stored_length(TokenSpan(tokens).subspan(at), *image, images), tiles);
        at += tiles.size();
    }
}

}  // namespace reprise::app
