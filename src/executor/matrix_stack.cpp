#include "executor/matrix_stack.h"

#include "executor/tensor.h"
#include "executor/weight_type.h"

namespace reprise::executor {

MatrixStack::MatrixStack(kernels::WeightType weight_type, const Tensor& tensor)
    : type(weight_type),
      columns(extent(tensor, 0)),
      rows(extent(tensor, 1)),
      matrices(extent(tensor, 2) * extent(tensor, 3)) {}

std::optional<MatrixStack> MatrixStack::of(const Tensor& tensor) {
    const std::optional<kernels::WeightType> type = tuned_weight_type(tensor.type);
    return type ? std::optional(MatrixStack(*type, tensor)) : std::nullopt;
}

size_t MatrixStack::source_offset(size_t panel) const {
    const size_t first_row = panel / panels() * rows + panel % panels() * kernels::kPanelRows;
    return first_row * kernels::row_bytes(type, columns);
}

void MatrixStack::pack(size_t first, const std::byte* source, std::span<std::byte> out,
                       ThreadPool& threads) const {
    const auto rows_of = [&](size_t panel) { return source + (source_offset(panel) - source_offset(first)); };
    threads.run(out.size() / panel_bytes(), [&](size_t task, size_t /*thread*/) {
        kernels::pack_panel(type, columns, {rows_of(first + task), rows_of(first + task + 1)},
                            out.subspan(task * panel_bytes(), panel_bytes()));
    });
}

}  // namespace reprise::executor
