#pragma once

#include <cstddef>
#include <cstdint>
#include <unordered_map>

#include "kernels/kv_block.h"
#include "kv/kv_pool.h"

struct ggml_tensor;  // NOLINT(readability-identifier-naming)

namespace reprise::executor {

/// Which earlier tokens a layer attends to.
enum class AttentionKind : uint8_t {
    all,
    sliding,  ///< The last KvSpec::window_tokens.
    chunked,  ///< Those since the last multiple of KvSpec::window_tokens.
};

/// Where one of llama.cpp's cache tensors is stored in a page: one block for each head, back to back.
struct CacheLocation {
    AttentionKind kind = AttentionKind::all;
    kernels::BlockForm form;
    size_t heads = 0;
    size_t offset = 0;

    [[nodiscard]] size_t head_offset(size_t head) const { return offset + head * form.bytes(); }
};

/// Maps llama.cpp's KV cache tensors to our pages, which replace them.
struct KvMap {
    kv::KvSpec spec;
    std::unordered_map<const ggml_tensor*, CacheLocation> locations;
};

}  // namespace reprise::executor
