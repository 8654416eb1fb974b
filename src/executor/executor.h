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

/// Runs llama.cpp's graphs on our kernels, with our pages as their KV cache.
///
/// llama.cpp shows every node to visit() before it runs any. Each run of nodes that we know becomes one
/// custom operation, which works through them on our threads; llama.cpp computes the others.
///
/// Without pages it serves any graph on the CPU, such as an encoder's. Turn flash attention on, give the
/// library one thread, as its others would only spin, and:
///
///     parameters.cb_eval = Executor::callback;
///     parameters.cb_eval_user_data = &executor;
///     executor.run([&] { status = llama_encode(context, batch); });
class Executor {
public:
    /// `rope_factors`, unless empty, replace those that a LongRoPE model's graph names. `weights`, if any,
    /// are shared with the model's other executors.
    explicit Executor(size_t threads, GraphConventions conventions = {}, KvMap map = {},
                      std::vector<float> rope_factors = {}, std::shared_ptr<WeightCache> weights = nullptr);
    Executor(const Executor&) = delete;
    Executor& operator=(const Executor&) = delete;
    ~Executor();

    /// llama.cpp's `cb_eval`, for user data that is an Executor.
    static bool callback(ggml_tensor* node, bool asking, void* executor) noexcept;

    /// For an executor without pages. Calls `compute`, in which llama.cpp runs any number of graphs, and
    /// throws what went wrong with them. llama.cpp must run none outside of it.
    /// Once a stop is requested it leaves out the remaining operations, and throws.
    void run(const std::function<void()>& compute, std::stop_token stop = {});

    /// Leaves a language model's logits undefined from now on, which saves its largest product.
    void skip_logits() { skips_logits_ = true; }

    /// Rows of a batch that continue a sequence, whose pages are reserved.
    struct Rows {
        const kv::PageTable* table;
        size_t count;
        bool is_joint = false;  ///< Whether they see each other, and not only what is before them.
    };

    /// Announces the next graph's rows, in order. llama.cpp must take them as one micro-batch.
    void begin_batch(std::span<const Rows> batch);

    void visit(ggml_tensor& node) noexcept;

    /// Returns the places in the batch of the sequences whose KV was not finite, and throws what went
    /// wrong while llama.cpp had control.
    std::vector<size_t> end_batch();

    /// Operations seen so far that were left to llama.cpp and may round differently from batch to batch.
    [[nodiscard]] const std::set<std::string>& inexact_operations() const { return inexact_; }

private:
    struct Run {
        Executor* executor;
        std::vector<std::function<void()>> steps;
    };

    void begin_graph();
    void plan(ggml_tensor& node);
    static void execute(ggml_tensor* node, int thread, int threads, void* run) noexcept;

    std::unique_ptr<Workspace> workspace_;
    std::deque<Run> runs_;  ///< Of llama.cpp's current graph.
    enum class Phase : uint8_t {
        awaiting_graph,
        reusing,
        between_runs,
        in_run
    } phase_ = Phase::awaiting_graph;
    const ggml_tensor* first_node_ =
        nullptr;                       ///< Of the running batch. A second micro-batch starts there too.
    std::exception_ptr plan_failure_;  ///< Lasts as long as the graph.
    std::exception_ptr failure_;       ///< Of the running batch.
    std::set<std::string> inexact_;
    std::stop_token stop_;
    bool skips_logits_ = false;
};

}  // namespace reprise::executor
