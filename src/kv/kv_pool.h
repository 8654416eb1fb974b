#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "kv/page_pool.h"
#include "kv/positions.h"

namespace reprise::kv {

using Bytes = std::vector<std::byte>;

/// The layout of the state that a model keeps for a sequence.
struct KvSpec {
    PageLayout full;  ///< Full-attention layers.
    /// Sliding-window layers, which see the last `window_tokens`, including the current one.
    PageLayout window;
    size_t window_tokens = 0;  ///< Zero if there are no such layers.
    /// State that is not per token, such as recurrent state. Only the engine can parse it.
    size_t opaque_bytes = 0;

    /// Whether pages alone are not enough to resume at a token.
    [[nodiscard]] bool needs_checkpoints() const { return window_tokens > 0 || opaque_bytes > 0; }

    /// The first token that window layers still need once `length` tokens are done.
    [[nodiscard]] size_t window_start(size_t length) const {
        return window_tokens == 0 ? length : length - std::min(length, window_tokens - 1);
    }

    [[nodiscard]] size_t checkpoint_bytes(size_t position) const {
        return (position - window_start(position)) * window.token_bytes() + opaque_bytes;
    }
};

/// The state that cannot be truncated to an earlier token (sliding-window KV and recurrent state), as it was
/// after `position` tokens. With the full-attention pages up to there, it is the sequence's whole state.
struct Checkpoint {
    size_t position = 0;
    std::vector<Page> window;  ///< The pages for the tokens from KvSpec::window_start(position) on.
    Bytes opaque;
};

using CheckpointRef = std::shared_ptr<const Checkpoint>;

/// The state of a cached prefix, from which a sequence can start.
struct Prefix {
    size_t length = 0;
    std::vector<Page> pages;   ///< Of the full-attention layers: at least ceil(length / kPageTokens).
    CheckpointRef checkpoint;  ///< At `length`, if the KvSpec needs one and `length` is not zero.
    Positions positions;  ///< Of these tokens and later ones. The cache does not set this; its caller does.
};

/// The page pools of one model. It must outlive all pages and page tables made from it.
class KvPool {
public:
    explicit KvPool(const KvSpec& shape) : shape_(shape), full_(shape.full), window_(shape.window) {}

    [[nodiscard]] const KvSpec& shape() const { return shape_; }
    [[nodiscard]] PagePool& full() { return full_; }
    [[nodiscard]] PagePool& window() { return window_; }

    [[nodiscard]] uint64_t bytes_held() const {
        return full_.pages_held() * shape_.full.page_bytes() +
               window_.pages_held() * shape_.window.page_bytes();
    }

private:
    KvSpec shape_;
    PagePool full_;
    PagePool window_;
};

}  // namespace reprise::kv
