#include "model/llama/corrections.h"

#include <ggml-cpp.h>

#include <cstdint>
#include <optional>

namespace reprise::model {
namespace {

std::optional<int64_t> read_count(const gguf_context& file, const char* name) {
    const int64_t key = gguf_find_key(&file, name);
    if (key < 0 || gguf_get_kv_type(&file, key) != GGUF_TYPE_UINT32) return std::nullopt;
    return gguf_get_val_u32(&file, key);
}

}  // namespace

Overrides load_corrections(const std::filesystem::path& path) {
    const gguf_context_ptr file(gguf_init_from_file(path.c_str(), {.no_alloc = true, .ctx = nullptr}));
    if (!file) return {};
    // Build 9222 sizes Mamba 2's tensors by the attention heads, of which the converter rightly writes 0. The
    // scan's heads are under the key of the time step's rank.
    constexpr const char* kAttentionHeads = "mamba2.attention.head_count";
    const std::optional<int64_t> scan_heads = read_count(*file, "mamba2.ssm.time_step_rank");
    if (!scan_heads || read_count(*file, kAttentionHeads) != 0) return {};
    return {{kAttentionHeads, *scan_heads}};
}

}  // namespace reprise::model
