#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "base/token.h"
#include "kv/snapshot.h"

namespace reprise::cache {

using kv::Priority;

/// Where a prompt should get a pin (a long-lived checkpoint): the position at which it diverges from a
/// `known` prompt.
///
/// The result is the length of the two prompts' common prefix, and both go on after it with different
/// tokens. There is none for prompts that are equal, of which one starts with the other, or that share no
/// first token; nor if the fork is less than `min_gain` tokens past `resume`, the last point from which the
/// prompt can already resume. So a point that has a checkpoint is never pinned again.
std::optional<size_t> pin_point(TokenSpan prompt, TokenSpan known, size_t resume, size_t min_gain);

/// The tokens between interval checkpoints: `min_step`, or more if the checkpoints would take more bytes than
/// the pages between them, or their windows would cover over half of the tokens. 1 if the model needs no
/// checkpoints.
size_t checkpoint_step(const kv::KvSpec& shape, size_t min_step);

struct CheckpointSite {
    size_t position = 0;
    Priority priority = Priority::interval;

    bool operator==(const CheckpointSite&) const = default;
};

/// The index of the checkpoint to evict from an ordered path. Among those of the lowest priority, it is the
/// one closest to its predecessor, since that distance is all the prefill that its loss can cost.
size_t least_useful(std::span<const CheckpointSite> path);

/// Where a conversation stands.
struct Turn {
    size_t start = 0;  ///< Of the latest generation prompt. Zero supersedes no checkpoint.

    /// Where the answer to the user's last message starts, if tools may draw it out over several turns. Many
    /// templates print that tool loop anew once the user speaks again, so the next task diverges here.
    std::optional<size_t> loop_start;
};

/// The priority of a checkpoint once its conversation has gone on to `turn`. Earlier turns' checkpoints are
/// no longer `newest`, except for the one at the start of the current tool loop.
Priority priority_after(const Turn& turn, CheckpointSite site);

/// Whether a turn that resumed from `resumed` and then diverged from a known sequence may have replaced the
/// answer in it, as a client or a template does that drops reasoning.
constexpr bool may_rewrite_answer(const Turn& turn, CheckpointSite resumed) {
    return resumed.priority == Priority::newest && resumed.position < turn.start;
}

/// A turn leaves `newest` checkpoints at its generation prompt, its prompt's end and its answer's end.
inline constexpr size_t kNewestPerTurn = 3;

/// Whether the checkpoints beyond such a fork are only those of the replaced answer, which no later turn can
/// reach. A branch on which a conversation went on has more.
bool is_abandoned_answer(std::span<const Priority> beyond_fork);

/// What is known of a prompt before prefill.
struct PromptInfo {
    size_t length = 0;
    size_t resume = 0;
    std::optional<size_t> pin;
    std::span<const size_t> message_starts;  ///< Ascending. The last is the generation prompt's.
    std::optional<size_t> loop_start;        ///< See Turn.
    std::span<const size_t> document_ends;
    size_t step = 0;  ///< Zero for no interval checkpoints.

    /// The tokens of an image tile. No checkpoint can lie inside one.
    struct Span {
        size_t begin = 0;
        size_t end = 0;
        bool ends_image = true;
    };
    std::span<const Span> images;  ///< In order.

    /// Moves a position down to the prefix grid.
    std::function<size_t(size_t)> round_down = std::identity();
};

/// The checkpoints to take during prefill: in order, after `resume`, before the prompt's end, and at most
/// `limit`.
std::vector<CheckpointSite> plan_checkpoints(const PromptInfo& prompt_info, size_t limit);

/// Where a document that ends at `end` is checkpointed: a little earlier, because its last tokens can merge
/// with the text that follows.
constexpr size_t document_checkpoint(size_t end) {
    constexpr size_t kMargin = 2;
    return end > kMargin ? end - kMargin : 0;
}

}  // namespace reprise::cache
