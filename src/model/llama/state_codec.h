#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "kv/page_table.h"

namespace reprise::model {

/// The layout of llama.cpp's saved sequences, which lets their KV be moved to and from pages.
///
/// A state is a header, up to two caches (full layers, then window layers) and the recurrent state. A cache
/// lists its cells' positions, then each tensor's data for those cells. The layout is not a public one, so
/// it is learnt from samples and checked against them.
class StateCodec {
public:
    struct Hints {
        bool has_recurrent_state = false;
        bool has_values = true;            ///< Latent attention has keys alone.
        bool has_image_positions = false;  ///< Cells have two more coordinates.
    };

    /// From the states of an empty sequence and of one with just token 0. Nothing if they do not fit.
    static std::optional<StateCodec> learn(std::span<const std::byte> empty,
                                           std::span<const std::byte> one_token, Hints hints);

    [[nodiscard]] kv::KvSpec shape(size_t window_tokens) const;

    /// Copies the tokens from `begin` to before `end` into the table. Throws if `state` lacks one that it
    /// needs.
    void read_cells(std::span<const std::byte> state, const kv::KvSpec& shape, const kv::PageTable& table,
                    size_t begin, size_t end) const;

    [[nodiscard]] std::span<const std::byte> recurrent_part(std::span<const std::byte> state) const;

    /// A whole state that has only the full layers' cells from `begin` to before `end`.
    [[nodiscard]] kv::Bytes write_block(const kv::PageTable& table, size_t begin, size_t end) const;

    /// A partial state: the window layers' cells from `begin` on, and `recurrent`.
    [[nodiscard]] kv::Bytes write_checkpoint(const kv::PageTable& table, size_t begin,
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
    };
    class Reader;

    [[nodiscard]] std::vector<size_t> read_indexes(Reader& reader, const kv::Positions& positions = {}) const;
    void write_cache(const Cache& cache, std::span<const kv::Page> pages, const kv::Positions& positions,
                     size_t begin, size_t end, kv::Bytes& out) const;

    Hints hints_;
    kv::Bytes header_;
    std::vector<Cache> caches_;
    kv::Bytes no_recurrent_state_;
    size_t recurrent_bytes_ = 0;
};

}  // namespace reprise::model
