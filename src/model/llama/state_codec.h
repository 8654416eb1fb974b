#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "kv/page_table.h"

namespace reprise::model {

/// Converts between llama.cpp's saved sequence state (llama_state_seq_get_data) and our pages.
///
/// A state is a header, up to two KV caches and the recurrent state. The second cache is that of the window
/// layers, or in a model without a window the keys of its sparse attention's indexer, which share the first
/// one's pages. A cache lists its cells' positions, then each tensor's data for those cells. The layout is
/// private to llama.cpp, so its sizes are inferred from samples and checked against them.
class StateCodec {
public:
    struct Hints {
        size_t window_tokens = 0;
        bool has_chunked_window =
            false;  ///< Window layers see their own chunk of `window_tokens`, and no earlier one.
        bool has_recurrent_state = false;
        bool has_values = true;            ///< False for latent attention (MLA), which has only keys.
        bool has_image_positions = false;  ///< M-RoPE: cells also have a row and a column.
    };

    /// Infers the layout from the states of an empty sequence and of one with only token 0. Returns nothing
    /// if they do not have the expected form.
    static std::optional<StateCodec> learn(std::span<const std::byte> empty,
                                           std::span<const std::byte> one_token, Hints hints);

    [[nodiscard]] const kv::KvSpec& shape() const { return shape_; }

    /// Copies the KV of tokens [begin, end) from `state` into the table's pages. Throws if `state` lacks any.
    void read_cells(std::span<const std::byte> state, const kv::PageTable& table, size_t begin,
                    size_t end) const;

    [[nodiscard]] std::span<const std::byte> recurrent_part(std::span<const std::byte> state) const;

    /// Encodes a full state that holds only the full-attention layers' cells for tokens [begin, end).
    [[nodiscard]] kv::Bytes write_block(const kv::PageTable& table, size_t begin, size_t end) const;

    /// Encodes a partial state: the window layers' cells that the next token needs, and `recurrent`.
    [[nodiscard]] kv::Bytes write_checkpoint(const kv::PageTable& table,
                                             std::span<const std::byte> recurrent) const;

    [[nodiscard]] bool has_full_cache() const { return !caches_.empty(); }

private:
    struct Tensor {
        kv::Bytes header;
        kv::Strip strip;
    };
    struct Cache {
        kv::Bytes header;
        std::vector<Tensor> tensors;
        bool is_window = false;
        size_t page_offset = 0;  ///< Where its first tensor starts in a page.
    };
    class Reader;

    [[nodiscard]] size_t window_start(size_t length) const;
    [[nodiscard]] std::vector<size_t> read_indexes(Reader& reader, const kv::Positions& positions = {}) const;
    void write_cache(const Cache& cache, std::span<const kv::Page> pages, const kv::Positions& positions,
                     size_t begin, size_t end, kv::Bytes& out) const;

    Hints hints_;
    kv::KvSpec shape_;
    kv::Bytes header_;
    std::vector<Cache> caches_;
    kv::Bytes no_recurrent_state_;
};

}  // namespace reprise::model
