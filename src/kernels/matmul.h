#pragma once

#include <cstddef>
#include <span>

#include "kernels/panel.h"
#include "kernels/streams.h"

namespace reprise::kernels {

/// The activations of some tokens, in the form that one weight type is multiplied with: floats, or bytes with
/// a scale for every 32. It is a view of memory that the caller owns.
struct Operand {
    WeightType type;
    size_t columns;
    size_t tokens;
    std::byte* data = nullptr;  ///< bytes() of it, aligned to 4.

    [[nodiscard]] size_t bytes() const;
};

/// Sets the row of `token`. Threads may fill different tokens at once.
void fill_operand(const Operand& operand, size_t token, std::span<const float> row);

/// Multiplies a panel with the tokens from `first_token` on. `out` gets kPanelRows numbers for each, and
/// its size says how many there are. Memory after the panel is prefetched, as it usually comes next.
void multiply_panel(const std::byte* panel, const Operand& operand, size_t first_token, std::span<float> out);

/// At most kStreams panels, which lie an equal distance apart.
struct Panels {
    const std::byte* first;
    size_t stride;
    size_t count;

    const std::byte* operator[](size_t index) const { return first + index * stride; }
};

/// Multiplies `panels` with one token, and gives the same bits as multiply_panel. `out` gets kPanelRows
/// numbers for each. It is fastest with many, and when the next call takes the ones after each.
void multiply_panels(Panels panels, const Operand& operand, size_t token, std::span<float> out);

/// Dequantises one row of a panel; `out` has one number for each column.
void read_panel_row(WeightType type, const std::byte* panel, size_t row, std::span<float> out);

/// For matrices that are not packed: `out[i]` is the dot product of `vector` and row i of `rows`.
void dot_rows(std::span<const float> rows, std::span<const float> vector, std::span<float> out);

}  // namespace reprise::kernels
