#include "executor/executor.h"

#include <ggml-backend.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "executor/workspace.h"

namespace reprise::executor {
namespace {

/// The ops that give the same bits in any batch, and in every build of llama.cpp: they move or compare
/// numbers, or round once. Sums and transcendental functions depend on the build's instruction set.
constexpr std::array kInvariant{
    GGML_OP_ADD,      GGML_OP_ADD1,     GGML_OP_SUB,   GGML_OP_MUL,     GGML_OP_DIV,
    GGML_OP_SQR,      GGML_OP_SQRT,     GGML_OP_CLAMP, GGML_OP_ARGSORT, GGML_OP_TOP_K,
    GGML_OP_CPY,      GGML_OP_CONT,     GGML_OP_DUP,   GGML_OP_CONCAT,  GGML_OP_REPEAT,
    GGML_OP_GET_ROWS, GGML_OP_SET_ROWS, GGML_OP_PAD,   GGML_OP_FILL,    GGML_OP_SET,
};

/// llama.cpp gives a node, and copies of its sources, memory of the back end that computes it.
bool is_in_host_memory(const Tensor& node) {
    const auto is_host = [](const Tensor* tensor) {
        return tensor == nullptr || ggml_backend_buffer_is_host(storage_of(*tensor).buffer);
    };
    return is_host(&node) && std::ranges::all_of(node.src, is_host);
}

Step plan_step(const Tensor& node, Workspace& workspace) {
    for (const auto planner :
         {plan_row_wise, plan_pooling, plan_matmul, plan_rope, plan_attention, plan_cell_attention,
          plan_dense_attention, plan_copy, plan_recurrence, plan_rwkv}) {
        if (Step step = planner(node, workspace)) return step;
    }
    return {};
}

/// Turns `node` into a custom op that calls `function`. The layout of a custom op's parameters is private, so
/// they are copied from a node that ggml has made.
void make_custom(Tensor& node, ggml_custom_op_t function, void* argument) {
    alignas(GGML_MEM_ALIGN) std::array<std::byte, 2 * sizeof(Tensor)> memory{};
    const std::unique_ptr<ggml_context, decltype(&ggml_free)> context(
        ggml_init({.mem_size = memory.size(), .mem_buffer = memory.data(), .no_alloc = true}), ggml_free);
    const Tensor* custom =
        ggml_custom_4d(context.get(), GGML_TYPE_F32, 1, 1, 1, 1, nullptr, 0, function, 1, argument);
    node.op = custom->op;
    std::ranges::copy(custom->op_params, std::begin(node.op_params));
}

std::vector<std::byte*> addresses(std::span<const kv::Page> pages) {
    std::vector<std::byte*> all;
    all.reserve(pages.size());
    for (const kv::Page& page : pages) all.push_back(page.get());
    return all;
}

}  // namespace

Executor::Executor(size_t threads, GraphConventions conventions, KvMap map, std::vector<float> rope_factors,
                   std::shared_ptr<WeightCache> weights)
    : workspace_(std::make_unique<Workspace>(threads)) {
    workspace_->conventions = std::move(conventions);
    workspace_->kv = std::move(map);
    workspace_->weights = weights ? std::move(weights) : std::make_shared<WeightCache>();
    workspace_->rope_factors = std::move(rope_factors);
}

Executor::~Executor() = default;

bool Executor::callback(Tensor* node, bool /*asking*/, void* executor) noexcept {
    static_cast<Executor*>(executor)->visit(*node);
    return false;  // True would make llama.cpp compute this node before it shows the next.
}

void Executor::run(const std::function<void()>& compute, std::stop_token stop) {
    stop_ = std::move(stop);
    begin_batch({});
    compute();
    end_batch();
}

void Executor::act_as_cpu_share() {
    workspace_->is_cpu_share = true;
}

void Executor::begin_batch(std::span<const Rows> batch) {
    weights_version_ = workspace_->weights->verify(workspace_->threads);
    workspace_->segments.clear();
    size_t first_row = 0;
    for (const Rows& rows : batch) {
        workspace_->segments.push_back({.first_row = first_row,
                                        .rows = rows.count,
                                        .first_token = rows.table->length(),
                                        .is_non_causal = rows.is_non_causal,
                                        .full_pages = addresses(rows.table->full()),
                                        .window_pages = addresses(rows.table->window())});
        first_row += rows.count;
    }
    workspace_->non_finite_segments.clear();
    first_node_ = nullptr;
    begin_graph();
}

void Executor::begin_graph() {
    for (RopeTable& table : workspace_->rope_tables) table.positions = nullptr;
    workspace_->mask_ranges.clear();
    workspace_->operand_source = nullptr;
    failure_ = plan_failure_;
    phase_ = Phase::awaiting_graph;
}

void Executor::visit(Tensor& node) noexcept {
    if (&node == first_node_ && !failure_) {
        if (workspace_->segments.empty()) {
            begin_graph();
        } else {
            failure_ = std::make_exception_ptr(
                Error(ErrorKind::internal, "llama.cpp split a batch, so its rows are unknown"));
        }
    }
    if (first_node_ == nullptr) first_node_ = &node;
    if (phase_ == Phase::reusing || !does_work(node)) return;
    if (!is_in_host_memory(node)) {
        end_fused_op();
        return;
    }
    // A reused graph still has our edits, and its plan is still valid. A new graph can have the same
    // addresses, so only a custom op of ours at its start tells the two apart.
    if (phase_ == Phase::awaiting_graph && node.op == GGML_OP_CUSTOM) {
        phase_ = Phase::reusing;
        return;
    }
    try {
        plan(node);
    } catch (...) {
        if (phase_ == Phase::awaiting_graph) phase_ = Phase::between_fused_ops;
        failure_ = plan_failure_ = std::current_exception();
        set_skipped(node, true);
    }
}

void Executor::plan(Tensor& node) {
    // Our matmuls and row look-ups may read their matrix packed, and detach it themselves if they do not.
    const bool has_matrix =
        node.op == GGML_OP_MUL_MAT || node.op == GGML_OP_MUL_MAT_ID || node.op == GGML_OP_GET_ROWS;
    for (const Tensor* source : std::span(node.src).subspan(has_matrix ? 1 : 0)) {
        if (source != nullptr) workspace_->detach(*source);
    }
    Step step = skips_logits_ && workspace_->conventions.computes_logits(node) ? Step([] {})
                                                                               : plan_step(node, *workspace_);
    if (!step) {
        if (has_matrix) workspace_->detach(*node.src[0]);
        if (!std::ranges::contains(kInvariant, node.op)) inexact_.insert(ggml_op_desc(&node));
        end_fused_op();
        return;
    }
    if (phase_ == Phase::awaiting_graph) {
        fused_ops_.clear();
        failure_ = plan_failure_ = nullptr;
    }
    if (phase_ == Phase::in_fused_op) {
        set_skipped(node, true);
    } else {
        make_custom(node, execute, &fused_ops_.emplace_back(this));
        phase_ = Phase::in_fused_op;
    }
    fused_ops_.back().steps.push_back(std::move(step));
}

void Executor::end_fused_op() {
    if (phase_ == Phase::in_fused_op) phase_ = Phase::between_fused_ops;
}

void Executor::execute(Tensor* /*node*/, int thread, int /*threads*/, void* fused_op) noexcept {
    if (thread != 0) return;  // llama.cpp calls this on each of its own threads.
    const FusedOp& self = *static_cast<const FusedOp*>(fused_op);
    // llama.cpp computes a split before it shows the next one, whose nodes must not join this op.
    self.executor->end_fused_op();
    if (self.executor->failure_) return;
    try {
        for (const Step& step : self.steps) {
            if (self.executor->stop_.stop_requested())
                throw Error(ErrorKind::unavailable, "the work was stopped");
            step();
        }
    } catch (...) {
        self.executor->failure_ = std::current_exception();
    }
}

std::vector<size_t> Executor::end_batch() {
    if (workspace_->weights->verify(workspace_->threads) != weights_version_) {
        throw Error(
            ErrorKind::unavailable,
            "the packed weights were damaged while they were in use, and have been repaired: try again");
    }
    if (failure_) std::rethrow_exception(failure_);
    return workspace_->non_finite_segments;
}

}  // namespace reprise::executor
