#pragma once

#include <cstddef>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <set>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "executor/graph_conventions.h"
#include "executor/kv_map.h"
#include "kv/page_table.h"

namespace reprise::executor {

class WeightCache;
struct Workspace;

/// Runs llama.cpp's compute graphs on our batch-invariant kernels, with our pages as the KV cache.
///
/// llama.cpp cuts a graph into splits, each for one back end, and passes every node of a split to visit()
/// before it computes any. Consecutive nodes of a CPU split that we support are fused into one custom op,
/// which computes them on our thread pool. llama.cpp computes the rest, and a GPU's nodes are left as they
/// are.
///
/// Without pages it can run any CPU graph, such as an encoder's. Turn flash attention on, give llama.cpp one
/// thread (any others would only spin), and:
///
///     parameters.cb_eval = Executor::callback;
///     parameters.cb_eval_user_data = &executor;
///     executor.run([&] { status = llama_encode(context, batch); });
class Executor {
public:
    /// `rope_factors`, unless empty, replace the LongRoPE factors in the graph. `weights`, if not null, is
    /// shared with the model's other executors.
    explicit Executor(size_t threads, GraphConventions conventions = {}, KvMap map = {},
                      std::vector<float> rope_factors = {}, std::shared_ptr<WeightCache> weights = nullptr);
    Executor(const Executor&) = delete;
    Executor& operator=(const Executor&) = delete;
    ~Executor();

    /// The `cb_eval` callback. Its user data must be an Executor.
    static bool callback(ggml_tensor* node, bool asking, void* executor) noexcept;

    /// For an executor without pages. Calls `compute`, in which llama.cpp may run any number of graphs, and
    /// rethrows any failure in them. llama.cpp must run no graph outside of this call.
    /// Once `stop` is requested, it skips the remaining ops and throws.
    void run(const std::function<void()>& compute, std::stop_token stop = {});

    /// From now on, skips the output matmul, which is a language model's largest, and leaves the logits
    /// undefined.
    void skip_logits() { skips_logits_ = true; }

    /// For graphs whose KV cache is llama.cpp's, and which a GPU may share. Call it before any graph runs.
    /// Attention then reads llama.cpp's cells. Weights that are not packed are read from the model's file, as
    /// llama.cpp reads them, so the caller must guard each run.
    void act_as_cpu_share();

    /// The tokens that one sequence adds in a batch. Their pages must be reserved.
    struct Rows {
        const kv::PageTable* table;
        size_t count;
        bool is_non_causal = false;  ///< Whether they attend to each other without a causal mask.
    };

    /// Describes the rows of the next graph, in order. llama.cpp must keep them in one micro-batch.
    void begin_batch(std::span<const Rows> batch);

    void visit(ggml_tensor& node) noexcept;

    /// Rethrows any failure in the graph. Returns the batch indexes of the sequences that wrote non-finite
    /// KV.
    std::vector<size_t> end_batch();

    /// The ops seen so far that were left to llama.cpp and whose rounding may depend on the batch or the
    /// build.
    [[nodiscard]] const std::set<std::string>& inexact_operations() const { return inexact_; }

private:
    struct FusedOp {
        Executor* executor;
        std::vector<std::function<void()>> steps;
    };

    void begin_graph();
    void plan(ggml_tensor& node);
    void end_fused_op();
    static void execute(ggml_tensor* node, int thread, int threads, void* fused_op) noexcept;

    std::unique_ptr<Workspace> workspace_;
    std::deque<FusedOp> fused_ops_;  ///< Of the current graph.
    enum class Phase : uint8_t {
        awaiting_graph,
        reusing,
        between_fused_ops,
        in_fused_op
    } phase_ = Phase::awaiting_graph;
    /// The running batch's first node. Seeing it again means that a second micro-batch has begun.
    const ggml_tensor* first_node_ = nullptr;
    std::exception_ptr plan_failure_;  ///< Lasts as long as the graph.
    std::exception_ptr failure_;       ///< Of the running batch.
    uint64_t weights_version_ = 0;     ///< At the start of the running batch.
    std::set<std::string> inexact_;
    std::stop_token stop_;
    bool skips_logits_ = false;
};

}  // namespace reprise::executor
