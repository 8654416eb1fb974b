#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/os/mapped_memory.h"
#include "kv/kv_pool.h"

namespace reprise::model {

/// Reads and writes llama.cpp's saved sequence state (llama_state_seq_get_data).
///
/// A state is a header, up to two KV caches and the recurrent state. The second cache is that of the window
/// layers, or in a model without a window the keys of its sparse attention's indexer, which share the first
/// one's pages. A cache lists its cells' positions, then each tensor's data for those cells. The layout is
/// private to llama.cpp, so its sizes are inferred from samples and checked against them.
///
/// Loading a state is the only way to tell llama.cpp which cells a sequence has, but it takes all of their KV
/// at once. So the states written here have blank cells, which take no memory, and KvTensors fills them in.
class StateCodec {
public:
    struct Hints {
        size_t window_tokens = 0;
        bool has_recurrent_state = false;
        bool has_values = true;            ///< False for latent attention (MLA), which has only keys.
        bool has_image_positions = false;  ///< M-RoPE: cells also have a row and a column.
        size_t streams = 1;                ///< Of the context.
    };

    /// The keys or the values of one layer.
    struct Tensor {
        kv::Strip strip;
        size_t page_offset = 0;
        bool is_window = false;
    };

    /// Infers the layout from the states of an empty sequence and of sequence 0 with only token 0. Returns
    /// nothing if they do not have the expected form.
    static std::optional<StateCodec> learn(std::span<const std::byte> empty,
                                           std::span<const std::byte> one_token, Hints hints);

    [[nodiscard]] const kv::KvSpec& shape() const { return shape_; }
    [[nodiscard]] std::span<const Tensor> tensors() const { return tensors_; }

    [[nodiscard]] std::span<const std::byte> recurrent_part(std::span<const std::byte> state) const;

    /// A full state with only the full-attention layers' cells. llama.cpp places them in this order.
    [[nodiscard]] MappedMemory write_full(std::span<const kv::Position> cells) const;

    /// A partial state with the window layers' cells, and `recurrent`. If there are no cells, loading it
    /// leaves the window as it is.
    [[nodiscard]] MappedMemory write_partial(std::span<const kv::Position> cells,
                                             std::span<const std::byte> recurrent) const;

    /// A full state of one token, whose cell in each of tensors() starts with that tensor's index plus one.
    using Marker = uint16_t;
    [[nodiscard]] MappedMemory write_marked() const;

private:
    struct Cache {
        kv::Bytes header;
        std::vector<kv::Bytes> tensor_headers;
        size_t first_tensor = 0;
        bool is_window = false;
    };
    class Reader;
    class Writer;

    void learn_cache(Cache& cache, Reader& sample);
    void write_cache(const Cache& cache, std::span<const kv::Position> cells, Writer& out,
                     bool is_marked = false) const;

    Hints hints_;
    kv::KvSpec shape_;
    kv::Bytes header_;
    std::vector<Cache> caches_;
    std::vector<Tensor> tensors_;
    kv::Bytes no_recurrent_state_;
};

}  // namespace reprise::model
