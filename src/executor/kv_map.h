#pragma once

#include <cstddef>
#include <cstdint>
#include <unordered_map>

#include "kernels/kv_block.h"
#include "kv/kv_pool.h"

struct ggml_tensor;  // NOLINT(readability-identifier-naming)

namespace reprise::executor {

/// Which earlier tokens a layer sees.
enum class AttentionKind : uint8_t {
    all,
    sliding,  ///< The last Shape::window_tokens.
    chunked,  ///< Those since the last multiple of Shape::window_tokens.
};

/// Where one of llama.cpp's cache tensors lies in our pages: a block for each head, in a row.
struct CachePlace {
    AttentionKind reach = AttentionKind::all;
    kernels::BlockForm form;
    size_t heads = 0;
    size_t offset = 0;

    [[nodiscard]] size_t head_offset(size_t head) const { return offset + head * form.bytes(); }
};

/// The pages that stand in for llama.cpp's KV cache.
struct KvMap {
    kv::KvSpec shape;
    std::unordered_map<const ggml_tensor*, CachePlace> places;
};

}  // namespace reprise::executor
