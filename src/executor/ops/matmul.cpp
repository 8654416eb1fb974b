// MUL_MAT and MUL_MAT_ID: rows of activations times one matrix, a stack of them, or chosen experts.

#include <algorithm>
#include <bit>
#include <cstring>
#include <memory>

#include "base/error.h"
#include "base/os/paging.h"
#include "executor/workspace.h"
#include "kernels/rows.h"

namespace reprise::executor {
namespace {

using kernels::kPanelRows;

/// One row of activations, the index of the matrix that multiplies it, and where the result goes.
struct RowProduct {
    size_t matrix;
    const float* in;
    float* out;
};

/// Consecutive rows for one matrix, few enough to stay in the L2 cache while the matrix streams past.
struct Block {
    size_t first;
    size_t count;
};

class MatMul {
public:
    MatMul(const Tensor& node, const Tensor& input, Workspace& workspace)
        : node_(node),
          weights_(*node.src[0]),
          input_(input),
          is_by_expert_(node.op == GGML_OP_MUL_MAT_ID),
          workspace_(workspace),
          packed_(workspace.weights->pack(weights_, workspace.threads)) {
        if (packed_ == nullptr) workspace.detach(weights_);
    }

    void operator()() {
        if (products_.empty() || is_by_expert_) group_rows();
        packed_ != nullptr ? multiply_packed() : multiply_rows();
    }

private:
    void group_rows() {
        products_.clear();
        for (size_t index = 0; index < row_count(node_); ++index) {
            const RowIndex at = row_index(node_, index);
            const RowIndex from{.i1 = at.i1 % extent(input_, 1), .i2 = at.i2, .i3 = at.i3};
            products_.push_back(
                {.matrix = matrix_for(at), .in = row(input_, from).data(), .out = row(node_, at).data()});
        }
        if (is_by_expert_) sort_by_expert();

        blocks_.clear();
        for (size_t first = 0; first < products_.size();) {
            size_t end = first;
            while (end < products_.size() && products_[end].matrix == products_[first].matrix) ++end;
            const size_t size = round_up(divide_up(end - first, divide_up(end - first, block_limit())), 12);
            for (; first < end; first = std::min(end, first + size)) {
                blocks_.push_back({.first = first, .count = std::min(size, end - first)});
            }
        }
    }

    void sort_by_expert() {
        std::ranges::stable_sort(products_, {}, &RowProduct::matrix);
        // A GPU's router can choose any index from scores that are not finite.
        if (products_.back().matrix >= extent(weights_, 2))
            throw Error(ErrorKind::internal,
                        "the model chose an expert that it lacks: its file may be damaged");
    }

    [[nodiscard]] size_t matrix_for(RowIndex at) const {
        if (is_by_expert_) return index_at(*node_.src[2], at.i1, {.i1 = at.i2});
        const auto shared = [&](size_t i, size_t dimension) {
            return i / (extent(input_, dimension) / extent(weights_, dimension));
        };
        return shared(at.i3, 3) * extent(weights_, 2) + shared(at.i2, 2);
    }

    /// The most rows in a block: a multiple of 12, which every kernel's tile size divides.
    [[nodiscard]] size_t block_limit() const {
        constexpr size_t kCacheBytes = size_t{640} * 1024;
        const kernels::Operand one{.type = packed_ != nullptr ? packed_->type : kernels::WeightType::f32,
                                   .columns = extent(input_, 0),
                                   .tokens = 1};
        return std::clamp<size_t>(kCacheBytes / one.bytes() / 12 * 12, 48, 132);
    }

    void fill_operand() {
        kernels::Operand& operand = workspace_.operand;
        const Tensor* source = is_by_expert_ ? nullptr : &input_;
        if (source != nullptr && source == workspace_.operand_source && operand.type == packed_->type) return;
        operand = {.type = packed_->type, .columns = extent(input_, 0), .tokens = products_.size()};
        operand.data = workspace_.operand_memory.take<std::byte>(operand.bytes()).data();
        workspace_.operand_source = source;
        constexpr size_t kTaskRows = 4;
        workspace_.threads.run(divide_up(products_.size(), kTaskRows), [&](size_t task, size_t /*thread*/) {
            for (size_t i = task * kTaskRows; i < std::min(products_.size(), (task + 1) * kTaskRows); ++i) {
                kernels::fill_operand(operand, i, {products_[i].in, operand.columns});
            }
        });
    }

    /// Asks the disk for all the chosen experts at once. Page faults would fetch them a little at a time, and
    /// their neighbours with them.
    void prefetch_experts() const {
        workspace_.threads.run(blocks_.size(), [&](size_t block, size_t /*thread*/) {
            const size_t expert = products_[blocks_[block].first].matrix;
            if (block == 0 || products_[blocks_[block - 1].first].matrix != expert)
                prefetch_pages({packed_->panel(expert, 0), packed_->panel(expert + 1, 0)});
        });
    }

    void multiply_packed() {
        if (is_by_expert_ && packed_->is_paged) prefetch_experts();
        fill_operand();
        // A single token is memory-bound, so its task may read several panels that lie far apart, and the
        // next task reads the panel after each. The number of tasks is a multiple of the threads, unless
        // there are too few panels.
        const size_t panels = packed_->panels;
        const size_t threads = divide_up(workspace_.threads.size(), blocks_.size());
        const size_t tasks =
            blocks_.size() < products_.size()
                ? panels
                : std::min(panels, round_up(divide_up(panels, kernels::matmul_streams()), threads));
        const ThreadScratch scratch(workspace_, block_limit() * kPanelRows);
        workspace_.threads.run(blocks_.size() * tasks, [&](size_t task, size_t thread) {
            const Block& block = blocks_[task / tasks];
            const size_t panel = task % tasks;
            const kernels::Panels own{.first = packed_->panel(products_[block.first].matrix, panel),
                                      .stride = tasks * packed_->panel_bytes,
                                      .count = divide_up(panels - panel, tasks)};
            const std::span<float> tile = scratch.of(thread).first(block.count * own.count * kPanelRows);
            if (block.count == 1) {
                kernels::multiply_panels(own, workspace_.operand, block.first, tile);
                for (size_t i = 0; i < own.count; ++i)
                    store_results(&tile[i * kPanelRows], block.first, panel + i * tasks);
            } else {
                kernels::multiply_panel(own.first, workspace_.operand, block.first, tile);
                for (size_t i = 0; i < block.count; ++i)
                    store_results(&tile[i * kPanelRows], block.first + i, panel);
            }
        });
    }

    /// Copies the results of one row and one panel to the node.
    void store_results(const float* results, size_t product, size_t panel) const {
        float* to = products_[product].out + panel * kPanelRows;
        const size_t rows = extent(node_, 0) - panel * kPanelRows;
        if (rows >= kPanelRows) {
            std::memcpy(to, results, kPanelRows * sizeof(float));  // A constant size is inlined.
        } else {
            std::copy_n(results, rows, to);
        }
    }

    /// The path for unpacked weights: dequantises a few rows at a time, and takes dot products.
    void multiply_rows() {
        constexpr size_t kRows = 4;
        const size_t columns = extent(weights_, 0);
        const size_t panels = divide_up(extent(node_, 0), kPanelRows);
        const ThreadScratch scratch(workspace_, kRows * columns);
        workspace_.threads.run(blocks_.size() * panels, [&](size_t task, size_t thread) {
            const auto products =
                std::span(products_).subspan(blocks_[task / panels].first, blocks_[task / panels].count);
            const size_t end = std::min(extent(node_, 0), (task % panels + 1) * kPanelRows);
            RowIndex at{.i2 = products[0].matrix % extent(weights_, 2),
                        .i3 = products[0].matrix / extent(weights_, 2)};
            for (size_t first = task % panels * kPanelRows; first < end; first += kRows) {
                const size_t count = std::min(kRows, end - first);
                const std::span<float> rows = scratch.of(thread).first(count * columns);
                for (at.i1 = first; at.i1 < first + count; ++at.i1) {
                    decode_row(weights_, row_data(weights_, at),
                               rows.subspan((at.i1 - first) * columns, columns));
                }
                for (const RowProduct& product : products)
                    kernels::dot_rows(rows, {product.in, columns}, {product.out + first, count});
            }
        });
    }

    const Tensor& node_;
    const Tensor& weights_;
    const Tensor& input_;
    bool is_by_expert_;
    Workspace& workspace_;
    const PackedWeights* packed_;
    std::vector<RowProduct> products_;
    std::vector<Block> blocks_;
};

/// A convolution is a matmul whose input is the convolution's kernel, which may have any type.
Step plan_with_decoded_input(const Tensor& node, Workspace& workspace) {
    const Tensor& input = *node.src[1];
    const auto values = std::make_shared<std::vector<float>>(ggml_nelements(&input));
    const auto floats = std::make_shared<Tensor>(reshaped(input, input));
    floats->type = GGML_TYPE_F32;
    floats->data = values->data();
    return [&input, &workspace, values, floats, matmul = MatMul(node, *floats, workspace)]() mutable {
        for_each_row(workspace.threads, input,
                     [&](RowIndex at) { decode_row(input, row_data(input, at), row(*floats, at)); });
        matmul();
    };
}

}  // namespace

Step plan_matmul(const Tensor& node, Workspace& workspace) {
    if (node.op != GGML_OP_MUL_MAT && node.op != GGML_OP_MUL_MAT_ID) return {};
    const Tensor& input = *node.src[1];
    if (!has_float_rows(node) || !can_decode_rows(input) || !can_decode_rows(*node.src[0])) return {};
    if (!has_float_rows(input)) return plan_with_decoded_input(node, workspace);

    // Quantised KV is first rotated by a Hadamard matrix, for which there is a fast transform.
    if (node.op == GGML_OP_MUL_MAT && node.op_params[1] == GGML_HINT_SRC0_IS_HADAMARD &&
        extent(input, 0) >= 16 && std::has_single_bit(extent(input, 0))) {
        return [&] {
            for_each_row(workspace.threads, node,
                         [&](RowIndex at) { kernels::hadamard(row(input, at), row(node, at)); });
        };
    }
    return MatMul(node, input, workspace);
}

}  // namespace reprise::executor
