#pragma once

#include <cstddef>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "executor/graph_conventions.h"
#include "executor/kv_map.h"

namespace reprise::executor {

/// Finds the KV layout and attention kind of each layer, from dry runs of the graph in which no node is
/// computed.
///
/// llama.cpp does not say which layers have a sliding window, but their masks show it. For a model with a
/// window of W tokens, the last dry run must decode token W alone, with only tokens 0 and W - 1 left in
/// llama.cpp's cache. A full layer then sees three tokens, a sliding one two, and a chunked one only itself.
class GraphProbe {
public:
    explicit GraphProbe(GraphConventions conventions) : conventions_(std::move(conventions)) {}

    /// Call it for each node of a graph, before any is computed.
    void visit(ggml_tensor& node);

    /// Undoes the changes to the graph, since llama.cpp may reuse it. Call it after each dry run.
    void end_run();

    /// Lays out pages for the layers of the last dry run, and releases the memory of llama.cpp's KV cache.
    /// Throws an `unsupported` Error if the model cannot use a paged KV cache.
    [[nodiscard]] KvMap finish(size_t window_tokens) const;

private:
    struct Layer {
        const ggml_tensor* cache;
        kernels::BlockForm form;
        size_t heads;
        size_t visible_tokens;
    };

    void visit_attention(const ggml_tensor& node);
    void add_layer(const ggml_tensor& view, kernels::BlockForm::Side side, size_t visible_tokens);

    GraphConventions conventions_;
    std::vector<ggml_tensor*> skipped_;
    std::vector<Layer> layers_;  ///< A layer's keys, and then its values unless it is latent.
    std::set<const ggml_tensor*> written_;
    std::string unsupported_reason_;
};

}  // namespace reprise::executor
