#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "base/os/mapped_memory.h"
#include "base/thread_pool.h"
#include "executor/graph_conventions.h"
#include "executor/kv_map.h"
#include "executor/tensor.h"
#include "executor/weight_cache.h"
#include "kernels/matmul.h"

namespace reprise::executor {

/// Scratch memory that is valid until the step ends. It grows to the largest request and never shrinks.
class Scratch {
public:
    /// Invalidates the result of the previous call.
    template <class T>
    std::span<T> take(size_t count) {
        if (region_.bytes().size() < count * sizeof(T)) region_ = MappedMemory(2 * count * sizeof(T));
        return {reinterpret_cast<T*>(region_.bytes().data()), count};
    }

private:
    MappedMemory region_;
};

/// Consecutive rows of the batch that continue one sequence.
struct Segment {
    size_t first_row = 0;
    size_t rows = 0;
    size_t first_token = 0;  ///< Index in the sequence.
    bool is_non_causal = false;
    std::vector<std::byte*> full_pages;
    std::vector<std::byte*> window_pages;

    /// The index of the last token that the segment's row `row` attends to.
    [[nodiscard]] size_t last_visible(size_t row) const {
        return first_token + (is_non_causal ? rows - 1 : row);
    }

    [[nodiscard]] std::span<std::byte* const> pages(AttentionKind kind) const {
        return kind == AttentionKind::all ? full_pages : window_pages;
    }
};

/// The cosines and sines for a batch's positions, shared by all layers with the same RoPE parameters.
struct RopeTable {
    std::vector<float> frequencies;  ///< Everything but the positions that `values` depend on.
    std::vector<float> values;
    const Tensor* positions = nullptr;  ///< The positions tensor that `values` are for, or null.
};

/// The range from the first to the last token that one row of an attention mask leaves visible.
struct MaskRange {
    size_t begin = 0;
    size_t end = 0;
    bool has_biases = false;  ///< Whether the mask has any non-zero value in that range.
};

/// State that the steps of a graph share.
struct Workspace {
    explicit Workspace(size_t thread_count) : pool(ThreadPool::shared(thread_count)) {}

    /// Prepares a tensor that is read in place. See WeightCache::detach.
    void detach(const Tensor& tensor) const {
        if (!is_cpu_share) weights->detach(tensor);
    }

    std::shared_ptr<ThreadPool> pool;
    ThreadPool& threads = *pool;
    GraphConventions conventions;
    KvMap kv;
    std::shared_ptr<WeightCache> weights;
    bool is_cpu_share = false;  ///< See Executor::act_as_cpu_share.

    /// If not empty, replaces the LongRoPE factors, which llama.cpp would choose by its own context size.
    std::vector<float> rope_factors;

    // Of the running batch.
    std::vector<Segment> segments;
    std::vector<size_t> non_finite_segments;  ///< Indexes of the segments that wrote non-finite KV.
    std::vector<RopeTable> rope_tables;
    std::unordered_map<const Tensor*, std::vector<MaskRange>> mask_ranges;  ///< By mask; layers share masks.

    Scratch shared;

    /// The quantised input of the last matmul, and its source. Consecutive matmuls often share their input.
    Scratch operand_memory;
    kernels::Operand operand{};
    const Tensor* operand_source = nullptr;
};

/// Computes one node. It may run many times, as long as its graph lives.
using Step = std::function<void()>;

// Each returns an empty Step if the node is another op, or has a form that it does not support.
Step plan_attention(const Tensor& node, Workspace& workspace);
Step plan_cell_attention(const Tensor& node, Workspace& workspace);
Step plan_copy(const Tensor& node, Workspace& workspace);
Step plan_dense_attention(const Tensor& node, Workspace& workspace);
Step plan_pooling(const Tensor& node, Workspace& workspace);
Step plan_matmul(const Tensor& node, Workspace& workspace);
Step plan_recurrence(const Tensor& node, Workspace& workspace);
Step plan_rope(const Tensor& node, Workspace& workspace);
Step plan_row_wise(const Tensor& node, Workspace& workspace);
Step plan_rwkv(const Tensor& node, Workspace& workspace);

/// Calls `body(index)` for each row of `tensor`, on several threads if the tensor is large enough.
template <class Body>
void for_each_row(ThreadPool& threads, const Tensor& tensor, const Body& body) {
    constexpr size_t kTaskElements = 8192;
    const size_t rows = row_count(tensor);
    const size_t task_rows = divide_up(kTaskElements, extent(tensor, 0));
    threads.run(divide_up(rows, task_rows), [&](size_t task, size_t /*thread*/) {
        RowIndex at = row_index(tensor, task * task_rows);
        for (size_t left = std::min(task_rows, rows - task * task_rows); left > 0; --left) {
            body(at);
            if (++at.i1 < extent(tensor, 1)) continue;
            at.i1 = 0;
            if (++at.i2 < extent(tensor, 2)) continue;
            at.i2 = 0;
            ++at.i3;
        }
    });
}

/// Scratch memory with one aligned part for each thread, and a common part.
class ThreadScratch {
public:
    ThreadScratch(Workspace& workspace, size_t floats, size_t common_floats = 0)
        : share_(round_up(floats, 32)),
          threads_(workspace.threads.size()),
          all_(workspace.shared.take<float>(share_ * threads_ + common_floats)) {}

    [[nodiscard]] std::span<float> of(size_t thread) const { return all_.subspan(thread * share_, share_); }
    [[nodiscard]] std::span<float> common() const { return all_.subspan(threads_ * share_); }

private:
    size_t share_;
    size_t threads_;
    std::span<float> all_;
};

}  // namespace reprise::executor
