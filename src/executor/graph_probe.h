#pragma once

#include <cstddef>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "executor/graph_conventions.h"
#include "executor/kv_map.h"

namespace reprise::executor {

/// Learns a model's attention from dry runs of its graph, in which no node is computed.
///
/// llama.cpp does not say which layers have a window, but their masks show it. For a model with a
/// window of W tokens, the last dry run must be of token W alone, with just tokens 0 and W - 1 left in the
/// library's cache. A full layer then sees three tokens, a sliding one two, and a chunked one only itself.
class GraphProbe {
public:
    explicit GraphProbe(GraphConventions conventions) : conventions_(std::move(conventions)) {}

    /// Takes each node of a graph, before any runs.
    void visit(ggml_tensor& node);

    /// Leaves the graph as it was found, since llama.cpp may use it again. Call it after each dry run.
    void end_run();

    /// Lays out pages for the layers of the last run, and gives back the memory of llama.cpp's cache.
    /// Throws an `unsupported` Error if they cannot run on pages.
    [[nodiscard]] KvMap finish(size_t window_tokens) const;

private:
    struct Layer {
        const ggml_tensor* cache;
        kernels::BlockForm form;
        size_t heads;
        size_t seen;
    };

    void visit_attention(const ggml_tensor& node);

    GraphConventions conventions_;
    std::vector<ggml_tensor*> skipped_;
    std::vector<Layer> layers_;  ///< Keys and values in turn.
    std::set<const ggml_tensor*> written_;
    std::string obstacle_;
};

}  // namespace reprise::executor
