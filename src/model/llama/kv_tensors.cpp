#include "model/llama/kv_tensors.h"

#include <ggml-backend.h>

#include <algorithm>
#include <cstring>

#include "base/os/machine.h"
#include "model/llama/graph_conventions.h"

namespace reprise::model {
namespace {

/// Each copy to or from a device waits for it, so the cells of many pages are gathered for one.
constexpr size_t kStagingBytes = 8 * kMiB;

size_t stream_cells(const ggml_tensor& tensor) {
    return static_cast<size_t>(tensor.ne[1]);
}

}  // namespace

void KvTensors::collect(const ggml_tensor& node, std::set<ggml_tensor*>& found) {
    static const executor::GraphConventions conventions = graph_conventions();
    if (node.view_src != nullptr && conventions.is_kv_cache(*node.view_src)) found.insert(node.view_src);
}

std::optional<KvTensors> KvTensors::identify(const StateCodec& codec, const std::set<ggml_tensor*>& found) {
    if (found.size() != codec.tensors().size()) return std::nullopt;
    KvTensors result;
    result.entries_.resize(found.size());
    for (ggml_tensor* tensor : found) {
        kv::Bytes cell(std::max(tensor->nb[1], sizeof(StateCodec::Marker)));
        ggml_backend_tensor_get(tensor, cell.data(), 0, tensor->nb[1]);
        StateCodec::Marker marker = 0;
        std::memcpy(&marker, cell.data(), sizeof marker);
        if (marker == 0 || marker > found.size() || result.entries_[marker - 1].tensor != nullptr)
            return std::nullopt;
        const StateCodec::Tensor& layout = codec.tensors()[marker - 1];
        // Transposed values are padded to the widest layer's.
        const size_t bytes = layout.strip.lines * layout.strip.cell_bytes;
        if (layout.strip.lines > 1 ? bytes > tensor->nb[1] : bytes != tensor->nb[1]) return std::nullopt;
        result.entries_[marker - 1] = {.tensor = tensor, .layout = layout};
    }
    return result;
}

size_t KvTensors::ring_cells() const {
    const auto first = std::ranges::find_if(entries_, &StateCodec::Tensor::is_window, &Entry::layout);
    return first == entries_.end() ? 0 : stream_cells(*first->tensor);
}

uint64_t KvTensors::download(size_t stream, const Range& range) {
    return copy(stream, range, Direction::download);
}

uint64_t KvTensors::upload(size_t stream, const Range& range) {
    return copy(stream, range, Direction::upload);
}

uint64_t KvTensors::copy(size_t stream, const Range& range, Direction direction) {
    uint64_t bytes = 0;
    for (const Entry& entry : entries_) {
        if (entry.layout.is_window != range.is_window) continue;
        const size_t token_bytes = entry.layout.strip.lines * entry.layout.strip.cell_bytes;
        const size_t cells = stream_cells(*entry.tensor);
        for (Range block = range; block.begin < range.end; block.begin = block.end) {
            const size_t until_wrap = cells - block.begin % cells;
            block.end = std::min(range.end,
                                 block.begin + std::min(until_wrap, divide_up(kStagingBytes, token_bytes)));
            copy_block(entry, stream, block, direction);
            bytes += (block.end - block.begin) * token_bytes;
        }
    }
    return bytes;
}

void KvTensors::copy_block(const Entry& entry, size_t stream, const Range& block, Direction direction) {
    const kv::Strip& strip = entry.layout.strip;
    const size_t line_bytes = (block.end - block.begin) * strip.cell_bytes;
    const size_t line_stride = stream_cells(*entry.tensor) * strip.cell_bytes;
    const size_t offset =
        stream * entry.tensor->nb[2] + block.begin % stream_cells(*entry.tensor) * strip.cell_bytes;
    staging_.resize(std::max(staging_.size(), strip.lines * line_bytes));

    if (direction == Direction::download) {
        ggml_backend_tensor_get_2d(entry.tensor, staging_.data(), offset, line_bytes, strip.lines,
                                   line_stride, line_bytes);
    }
    std::byte* staged = staging_.data();
    for (size_t line = 0; line < strip.lines; ++line) {
        for (size_t page = block.begin / kv::kPageTokens; page * kv::kPageTokens < block.end; ++page) {
            const kv::Cells cells = kv::cells_of(page, block.begin, block.end);
            std::byte* paged = block.pages[page].get() + entry.layout.page_offset +
                               (line * kv::kPageTokens + cells.begin) * strip.cell_bytes;
            const size_t bytes = cells.size() * strip.cell_bytes;
            direction == Direction::download ? std::memcpy(paged, staged, bytes)
                                             : std::memcpy(staged, paged, bytes);
            staged += bytes;
        }
    }
    if (direction == Direction::upload) {
        ggml_backend_tensor_set_2d(entry.tensor, staging_.data(), offset, line_bytes, strip.lines,
                                   line_stride, line_bytes);
    }
}

}  // namespace reprise::model
