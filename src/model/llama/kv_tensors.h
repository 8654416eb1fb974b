#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "model/llama/state_codec.h"

struct ggml_tensor;

namespace reprise::model {

/// Copies any range of tokens between pages and the tensors of llama.cpp's KV cache, on whichever devices
/// those are. llama.cpp's own calls copy only whole sequences.
///
/// A sequence must have a stream to itself. Its token `i` is then in cell `i`, and in the window layers,
/// whose cells form a ring, in cell `i % ring_cells()`. The context must outlive this, and be idle during a
/// call.
class KvTensors {
public:
    /// Adds the KV cache tensor that a node of a graph reads or writes, if any, to `found`.
    static void collect(const ggml_tensor& node, std::set<ggml_tensor*>& found);

    /// Tells which of `found` is which, in a context that has loaded StateCodec::write_marked() as sequence
    /// 0. Returns nothing unless they are exactly the codec's tensors.
    static std::optional<KvTensors> identify(const StateCodec& codec, const std::set<ggml_tensor*>& found);

    /// Zero if no layer has a window.
    [[nodiscard]] size_t ring_cells() const;

    /// The tokens from `begin` to before `end`, in one group of layers.
    struct Range {
        bool is_window = false;
        std::span<const kv::Page> pages;  ///< From the sequence's first token on.
        size_t begin = 0;
        size_t end = 0;

        static Range full(std::span<const kv::Page> pages, size_t begin, size_t end) {
            return {.is_window = false, .pages = pages, .begin = begin, .end = end};
        }
        static Range window(std::span<const kv::Page> pages, size_t begin, size_t end) {
            return {.is_window = true, .pages = pages, .begin = begin, .end = end};
        }
    };

    // These return how many bytes they copied.
    uint64_t download(size_t stream, const Range& range);
    uint64_t upload(size_t stream, const Range& range);

private:
    struct Entry {
        ggml_tensor* tensor = nullptr;
        StateCodec::Tensor layout;
    };
    enum class Direction : uint8_t { download, upload };

    uint64_t copy(size_t stream, const Range& range, Direction direction);
    void copy_block(const Entry& entry, size_t stream, const Range& block, Direction direction);

    std::vector<Entry> entries_;
    kv::Bytes staging_;
};

}  // namespace reprise::model
