#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "base/token.h"
#include "kv/snapshot.h"

namespace reprise::cache {

using kv::Priority;

/// Where a prompt should get a pin: the fork at which it leaves a `known` prompt.
///
/// The result is the length of the two prompts' common prefix, and both go on after it with different
/// tokens. There is none for prompts that are equal, of which one starts with the other, or that share no
/// first token; nor if the fork is less than `min_gain` tokens past `resume`, the last point from which the
/// prompt can already resume. So a point that has a checkpoint is never pinned again.
std::optional<size_t> pin_point(TokenSpan prompt, TokenSpan known, size_t resume, size_t min_gain);

/// The tokens between interval checkpoints: `min_step`, or more if they would take more bytes than the
/// pages between them, or cover over half of the tokens with windows. 1 if the shape needs no checkpoints.
size_t checkpoint_step(const kv::KvSpec& shape, size_t min_step);

struct CheckpointSite {
    size_t position = 0;
    Priority priority = Priority::interval;

    bool operator==(const CheckpointSite&) const = default;
};

/// Of the checkpoints along a path, in order, the one to give up: of the lowest rank, the one closest to
/// the checkpoint before it, since that is all that losing it can cost.
size_t least_useful(std::span<const CheckpointSite> path);

/// What is known of a prompt before it is read.
struct PromptInfo {
    size_t length = 0;
    size_t resume = 0;
    std::optional<size_t> pin;
    std::span<const size_t> message_starts;  ///< Rising. The last is that of the generation prompt.
    std::span<const size_t> document_ends;
    size_t step = 0;  ///< Zero for no interval checkpoints.

    /// The rows of an image's tile, inside which no checkpoint can be.
    struct Span {
        size_t begin = 0;
        size_t end = 0;
        bool ends_image = true;
    };
    std::span<const Span> images;  ///< In order.
};

/// The checkpoints to take on the way through a prompt: in order, after `resume`, before the prompt's
/// end, and at most `limit`.
std::vector<CheckpointSite> plan_checkpoints(const PromptInfo& prompt_info, size_t limit);

/// Where a document that ends at `end` is checkpointed. Its last tokens can merge with what follows.
constexpr size_t document_checkpoint(size_t end) {
    constexpr size_t kMargin = 2;
    return end > kMargin ? end - kMargin : 0;
}

}  // namespace reprise::cache
