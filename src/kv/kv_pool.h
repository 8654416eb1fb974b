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

/// What a model remembers of a sequence.
struct KvSpec {
    PageLayout full;           ///< Layers that see every earlier token.
    PageLayout window;         ///< Layers that see only the last `window_tokens`, the token's own included.
    size_t window_tokens = 0;  ///< Zero if there are no such layers.
    size_t opaque_bytes = 0;   ///< State that is not kept by token, which only the engine can read.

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

/// What cannot be rolled back, as it was after `position` tokens. With the full layers' pages up to
/// there, it is the sequence's whole state.
struct Checkpoint {
    size_t position = 0;
    std::vector<Page> window;  ///< Those that hold the tokens from KvSpec::window_start(position) on.
    Bytes opaque;
};

using CheckpointRef = std::shared_ptr<const Checkpoint>;

/// The state after some tokens, from which a sequence can start.
struct Prefix {
    size_t length = 0;
    std::vector<Page> pages;   ///< Of the full layers: at least one for every kPageTokens begun.
    CheckpointRef checkpoint;  ///< At `length`, if the shape needs one and `length` is not zero.
    Positions positions;       ///< Of its tokens and of those to come. The cache leaves this to its caller.
};

/// All the KV memory of one model. It must outlive everything made from it.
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
