#include "executor/graph_probe.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "executor/tensor.h"

namespace reprise::executor {
namespace {

using kernels::BlockForm;
using kernels::KvType;

std::optional<KvType> kv_type(ggml_type type) {
    switch (type) {
        case GGML_TYPE_F16:
            return KvType::f16;
        case GGML_TYPE_Q8_0:
            return KvType::q8_0;
        case GGML_TYPE_Q4_0:
            return KvType::q4_0;
        default:
            return std::nullopt;
    }
}

/// Of two views of one cache tensor.
bool is_start_of_keys(const Tensor& values, const Tensor& keys) {
    const BlockForm form{.side = BlockForm::Side::value, .size = extent(values, 0)};
    return values.view_offs == keys.view_offs && std::ranges::equal(values.nb, keys.nb) &&
           values.ne[2] == keys.ne[2] && form.padded_size() <= extent(keys, 0);
}

}  // namespace

void GraphProbe::visit(Tensor& node) {
    if (!does_work(node)) return;
    if (skipped_.empty()) layers_.clear();
    set_skipped(node, true);
    skipped_.push_back(&node);

    if (node.op == GGML_OP_FLASH_ATTN_EXT) {
        visit_attention(node);
    } else if (node.op == GGML_OP_SET_ROWS && conventions_.is_kv_cache(node) &&
               has_float_rows(*node.src[0]) && node.src[0]->ne[0] == storage_of(node).ne[0]) {
        written_.insert(&storage_of(node));
    } else if (std::ranges::any_of(node.src, [&](const Tensor* input) {
                   return input != nullptr && conventions_.is_kv_cache(*input);
               })) {
        unsupported_reason_ = fmt::format("it uses its KV cache in a {} operation", ggml_op_desc(&node));
    }
}

void GraphProbe::visit_attention(const Tensor& node) {
    const Tensor* mask = node.src[3];
    const std::optional<size_t> visible =
        mask != nullptr ? conventions_.count_visible_tokens(*mask) : std::nullopt;
    if (!visible || !has_float_rows(*node.src[0])) {
        unsupported_reason_ = "its attention has a mask or queries of an unusual form";
        return;
    }
    const Tensor& keys = *node.src[1];
    const Tensor& values = *node.src[2];
    add_layer(keys, BlockForm::Side::key, *visible);
    if (&storage_of(keys) != &storage_of(values)) {
        add_layer(values, BlockForm::Side::value, *visible);
    } else if (!is_start_of_keys(values, keys)) {
        unsupported_reason_ = "its latent attention takes values from elsewhere than the start of the keys";
    }
}

void GraphProbe::add_layer(const Tensor& view, BlockForm::Side side, size_t visible_tokens) {
    const Tensor& cache = storage_of(view);
    const std::optional<KvType> type = kv_type(cache.type);
    if (!written_.contains(&cache) || view.ne[0] * view.ne[2] != cache.ne[0]) {
        unsupported_reason_ = "its attention reads something other than its KV cache";
    } else if (!type) {
        unsupported_reason_ = fmt::format("its KV cache is of type {}", ggml_type_name(cache.type));
    } else {
        layers_.push_back({.cache = &cache,
                           .form = {.side = side, .type = *type, .size = extent(view, 0)},
                           .heads = extent(view, 2),
                           .visible_tokens = visible_tokens});
    }
}

void GraphProbe::end_run() {
    for (Tensor* node : skipped_) set_skipped(*node, false);
    skipped_.clear();
}

KvMap GraphProbe::finish(size_t window_tokens) const {
    if (!unsupported_reason_.empty()) throw Error(ErrorKind::unsupported, unsupported_reason_);
    KvMap map;
    for (const Layer& layer : layers_) {
        AttentionKind kind = AttentionKind::all;
        if (window_tokens > 0 && layer.visible_tokens < 3)
            kind = layer.visible_tokens == 2 ? AttentionKind::sliding : AttentionKind::chunked;
        if (kind != AttentionKind::all) map.spec.window_tokens = window_tokens;
        kv::PageLayout& layout = kind == AttentionKind::all ? map.spec.full : map.spec.window;
        const auto [location, is_new] =
            map.locations.try_emplace(layer.cache, kind, layer.form, layer.heads, layout.page_bytes());
        if (location->second.kind != kind)
            throw Error(ErrorKind::unsupported, "layers that share KV have different windows");
        for (size_t head = 0; head < layer.heads && is_new; ++head) {
            for (const kv::Strip& strip : layer.form.strips()) layout.add(strip);
        }
    }
    if (map.locations.size() != written_.size())
        throw Error(ErrorKind::unsupported, "it keeps KV that its attention does not read");
    for (const Tensor* cache : written_) release_memory({row_data(*cache, {}), ggml_nbytes(cache)});
    return map;
}

}  // namespace reprise::executor
