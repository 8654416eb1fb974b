#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "base/os/mapped_memory.h"
#include "base/thread_pool.h"
#include "kernels/panel.h"

struct ggml_tensor;  // NOLINT(readability-identifier-naming)

namespace reprise::executor {

/// A tensor as the kernels see it: a stack of matrices, each of which is packed into panels.
struct MatrixStack {
    kernels::WeightType type;
    size_t columns;
    size_t rows;
    size_t matrices;

    MatrixStack(kernels::WeightType weight_type, const ggml_tensor& tensor);

    /// Nothing for a type without a tuned kernel.
    static std::optional<MatrixStack> of(const ggml_tensor& tensor);

    bool operator==(const MatrixStack&) const = default;

    /// Of one matrix.
    [[nodiscard]] size_t panels() const { return divide_up(rows, kernels::kPanelRows); }
    [[nodiscard]] size_t panel_bytes() const { return kernels::panel_bytes(type, columns); }
    [[nodiscard]] size_t panel_count() const { return panels() * matrices; }
    [[nodiscard]] size_t packed_bytes() const { return panel_count() * panel_bytes(); }

    /// Where the rows of a panel start in the unpacked tensor. Panels are counted through all matrices.
    [[nodiscard]] size_t source_offset(size_t panel) const;

    /// Packs the panels from `first` on, until `out` is full. `source` starts at source_offset(first).
    void pack(size_t first, const std::byte* source, std::span<std::byte> out, ThreadPool& threads) const;
};

}  // namespace reprise::executor
